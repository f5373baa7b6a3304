import numpy as np

import autodiff as ad

from . import Sample, positive, real


def integers(x):
    return (3 * x).astype(np.int64)


def each(names, sample):
    return {name.title().replace("_", ""): [sample(getattr(np, name))] for name in names}


SAMPLES = {
    **each(
        ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "floor_divide"),
        lambda f: Sample(f, real(2, 1), positive(3)),
    ),
    **each(
        ("isnan", "isinf", "isfinite", "signbit", "sign", "floor", "ceil", "trunc", "rint"),
        lambda f: Sample(lambda x: x * f(x), real(2, 4)),
    ),
    **each(
        ("logical_and", "logical_or", "logical_xor"),
        lambda f: Sample(lambda a, b: f(a > 0, b > 0), real(2, 1), real(2)),
    ),
    **each(
        ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "gcd", "lcm"),
        lambda f: Sample(lambda a, b: f(integers(a), integers(b)), real(4), positive(4)),
    ),
    **each(
        ("logical_not", "invert", "bitwise_count"),
        lambda f: Sample(lambda x: f(integers(x)), real(4)),
    ),
    "Spacing": [Sample(np.spacing, real(4))],
    "CastToExact": [Sample(lambda x: x * integers(x), real(4))],
    "StopGradient": [Sample(lambda x: x * np.sign(ad.stop_gradient(x)), real(4))],
}
