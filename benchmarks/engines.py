"""Each engine's best form of a workload: a function that returns the value and the gradients."""

import os
import types

import numpy as np

from .workloads import python_loop


def _ours(workload, gpu, compiled):
    import autodiff as ad

    loss, params, data = workload(np, python_loop, gpu)
    f = ad.value_and_grad(loss)
    f = ad.jit(f, strict=True) if compiled else f
    if not gpu:
        return lambda: f(params, *data)
    import cupy

    params, data = ([cupy.asarray(x) for x in arrays] for arrays in (params, data))
    return _waiting(lambda: f(params, *data), cupy.cuda.runtime.deviceSynchronize)


def _waiting(run, synchronise):
    def run_and_wait():
        result = run()
        synchronise()
        return result

    return run_and_wait


def _autograd(workload, gpu):
    import autograd
    import autograd.numpy

    loss, params, data = workload(autograd.numpy, python_loop, gpu)
    f = autograd.value_and_grad(loss)
    return lambda: f(params, *data)


def _torch(workload, gpu, compiled):
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    xp = types.ModuleType("xp")
    vars(xp).update(vars(torch))
    xp.max = lambda a, axis, keepdims: torch.amax(a, axis, keepdims)
    xp.maximum = torch.clamp_min
    loss, params, data = workload(xp, python_loop, gpu)
    device = "cuda" if gpu else "cpu"
    params = [torch.tensor(x, device=device, requires_grad=True) for x in params]
    data = [torch.tensor(x, device=device) for x in data]
    loss = torch.compile(loss) if compiled else loss

    def run():
        value = loss(params, *data)
        return value.detach(), torch.autograd.grad(value, params)

    return _waiting(run, torch.cuda.synchronize) if gpu else run


def _jax(workload, gpu):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the other engines share the device
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_platforms", "cuda" if gpu else "cpu")

    def scan(step, state, n):
        return jax.lax.scan(lambda state, _: (step(state), None), state, length=n)[0]

    loss, params, data = workload(jax.numpy, scan, gpu)
    params, data = jax.block_until_ready(jax.device_put((params, data)))
    f = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(f(params, *data))


ENGINES = {
    "eager": lambda workload, gpu: _ours(workload, gpu, compiled=False),
    "jit": lambda workload, gpu: _ours(workload, gpu, compiled=True),
    "autograd": _autograd,
    "PyTorch": lambda workload, gpu: _torch(workload, gpu, compiled=False),
    "torch.compile": lambda workload, gpu: _torch(workload, gpu, compiled=True),
    "JAX": _jax,
}
