"""Transformed functions as released versions pickled them. Later versions must load them all.

`PYTHONPATH=.:tests python -m stored N` writes format N.
"""

import functools

import numpy as np

import autodiff as ad


def energy(x):
    return np.sum(x**3)


def scaled(x):
    return 2 * x, lambda g: 5 * g


def residual(root, a):
    return root**2 - a


def is_small(x):
    return np.sum(x) < 20


def doubled(x):
    return 2 * x


def cube_rule(op, grad):
    return (3 * op.inputs[0] ** 2 * grad,)


def cube(x):
    return x**3


def cube_sum(x):
    return np.sum(ad.primitive("StoredCube")(cube)(x))


def transformed():
    registry = ad.default_registry.copy()
    registry.register("StoredCube")(cube_rule)
    return {
        "grad": ad.grad(energy),
        "value_and_grad": ad.value_and_grad(energy, argnums=(0,)),
        "registry": ad.grad(cube_sum, registry=registry),
        "jacobian": ad.jacobian(np.sin, mode="forward"),
        "hessian": ad.hessian(energy),
        "vmap": ad.vmap(ad.grad(np.sin)),
        "checkpoint": ad.grad(ad.checkpoint(energy)),
        "custom_gradient": ad.jacobian(ad.custom_gradient(scaled)),
        "primitive": ad.primitive("StoredCube")(cube),
        "implicit_root": ad.jacobian(ad.implicit_root(residual, np.sqrt)),
        "while_loop": ad.jacobian(functools.partial(ad.while_loop, is_small, doubled)),
        "numeric_gradient": ad.numeric_gradient(energy),
        "jit": ad.jit(ad.grad(energy), strict=True),
        "nn": ad.jit(ad.jacobian(ad.nn.relu)),
        "stop_gradient": ad.jacobian(ad.stop_gradient),
    }
