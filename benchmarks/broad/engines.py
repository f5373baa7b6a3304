"""A program as each engine runs it."""

import functools
import importlib
import types

import numpy as np

from .programs import TRANSFORMS, Program

ENGINES = ("eager", "jit", "JAX")
_PACKAGES = ("special", "linalg", "signal", "stats", "ndimage", "fft")


def programs(module):
    members = vars(importlib.import_module(f"{__package__}.{module}"))
    return {name: x for name, x in members.items() if isinstance(x, Program)}


def _library(xp, scipy, add_at):
    packages = {name: importlib.import_module(f"{scipy}.{name}") for name in _PACKAGES}
    return types.SimpleNamespace(xp=xp, add_at=add_at, **packages)


def _add_at(size, indices, values):
    sums = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(sums, indices, values)
    return sums


def _ours(program, n, compiled):
    import autodiff as ad

    f, args = program.build(_library(np, "scipy", _add_at), n)
    f = TRANSFORMS[program.transform](ad, f)
    return functools.partial(ad.jit(f, strict=True) if compiled else f, *args)


def _jax(program, n):
    import jax

    jax.config.update("jax_enable_x64", True)
    add_at = lambda size, indices, values: jax.ops.segment_sum(values, indices, size)
    f, args = program.build(_library(jax.numpy, "jax.scipy", add_at), n)
    args = jax.device_put(args)
    is_tall = program.transform == "jacobian" and jax.eval_shape(f, *args).size >= args[0].size
    f = jax.jit(jax.jacfwd(f) if is_tall else TRANSFORMS[program.transform](jax, f))
    return lambda: jax.block_until_ready(f(*args))


def runner(engine, program, n):
    return _jax(program, n) if engine == "JAX" else _ours(program, n, engine == "jit")
