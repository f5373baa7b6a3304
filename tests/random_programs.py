"""Random NumPy programs, for comparing a compiled run with an eager one."""

import random

import numpy as np

import autodiff as ad

SIDES = (1, 2, 3, 3, 5, 8, 17, 70)
DTYPES = (np.float64, np.float64, np.float32, np.int64, np.int32, np.uint8, np.bool_)
ODD = (np.nan, np.inf, -np.inf, 0.0, -0.0)


def arguments(seed, count=3):
    """Quarters, whose sums and products are exact, so that no comparison hangs on rounding."""
    rng = np.random.default_rng(seed)
    shape = tuple(int(n) for n in rng.choice(SIDES, rng.integers(1, 4)))
    found = []
    for i in range(count):
        own = tuple(1 if i and rng.random() < 0.2 else n for n in shape)
        x = (rng.integers(-8, 9, own) / 4).astype(DTYPES[rng.integers(len(DTYPES) if i else 3)])
        if x.dtype.kind == "f" and rng.random() < 0.25:
            x.flat[rng.integers(x.size)] = rng.choice(ODD)
        found.append(np.asfortranarray(x) if rng.random() < 0.2 else x)
    return found


def _key(rng, shape):
    def entry(n):
        start, stop = sorted(rng.randrange(n + 1) for _ in range(2))
        return rng.choice(
            [
                *(slice(None), slice(None), slice(1, None), slice(None, -1), slice(start, stop)),
                *(
                    slice(None, None, -1),
                    slice(start, None, 2),
                    rng.randrange(-n, n) if n else None,
                ),
            ]
        )

    return (
        tuple(entry(n) for n in shape[: rng.randint(0, len(shape))])
        + (..., None)[: rng.randint(1, 2)]
    )


def _axes(rng, x):
    return tuple(axis for axis in range(x.ndim) if rng.random() < 0.5)


def _partner(rng, x, pool):
    """Another value that broadcasts to the shape of `x`."""
    fits = [y for y in pool if y.ndim <= x.ndim]
    fits = [y for y in fits if all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1]))]
    return rng.choice([*fits, *fits, x, 2, -0.5])


def _write(rng, x, pool):
    target = rng.choice([x.copy(), x * 1, np.zeros_like(x)]) if rng.random() < 0.7 else x[...]
    key = _key(rng, target.shape)
    value = _partner(rng, target[key], [*pool, x[key], np.flip(target[key])])
    if target.dtype.kind != "f":
        value = value > 0
    if rng.random() < 0.5:
        target[key] = value
    else:
        target[key] += value
    return target


def _binary(rng, x, pool):
    names = ("add", "subtract", "multiply", "maximum", "minimum", "less", "equal", "logical_or")
    return getattr(np, rng.choice(names))(x * 1, _partner(rng, x, pool))


def _reduce(rng, x, pool):
    name = rng.choice(("sum", "sum", "max", "min", "any", "all") if x.size else ("sum",))
    return getattr(np, name)(x, axis=_axes(rng, x), keepdims=rng.random() < 0.6)


def _product(rng, x, pool):
    x = np.atleast_2d(np.nan_to_num(x * 1.0, posinf=1, neginf=-1))
    return rng.choice([x @ x.mT, x.mT @ x, x @ x[(0,) * (x.ndim - 1)] if x.size else x])


def _pick(rng, x, pool):
    """Index arrays among slices and integers."""
    if not x.size:
        return x
    shape = rng.choice([(3,), (9,), (2, 5), (1,)])

    def entry(n):
        places = np.reshape([rng.randrange(-n, n) for _ in range(np.prod(shape))], shape)
        return rng.choice(
            [places, places, places[..., :1], slice(None), slice(None, None, -1), n - 1]
        )

    key = [entry(n) for n in x.shape]
    if rng.random() < 0.3:
        key.insert(rng.randint(0, len(key)), rng.choice([None, ...]))
    return x[tuple(key)]


STEPS = (
    *(_binary, _binary, _binary, _reduce, _reduce, _write, _write, _product, _pick, _pick),
    lambda rng, x, pool: x[_key(rng, x.shape)],
    lambda rng, x, pool: x[_key(rng, x.shape)],
    lambda rng, x, pool: x.transpose(rng.sample(range(x.ndim), x.ndim)),
    lambda rng, x, pool: x.reshape(rng.choice([(x.size,), x.shape[::-1], (1, *x.shape)])),
    lambda rng, x, pool: np.roll(x, rng.randint(-3, 3), rng.randrange(x.ndim) if x.ndim else None),
    lambda rng, x, pool: np.stack([x, x * 2], rng.randint(0, x.ndim)),
    lambda rng, x, pool: np.pad(np.atleast_1d(x), rng.randint(1, 2)),
    lambda rng, x, pool: np.where(x > 0, x, _partner(rng, x, pool)),
    lambda rng, x, pool: rng.choice([np.abs, np.floor, np.square, np.sign])(x * 1.0),
    lambda rng, x, pool: x.astype(rng.choice([np.float32, np.float64])),
    lambda rng, x, pool: np.cumsum(x, rng.randrange(x.ndim) if x.ndim else None),
)


def _along(function):
    def step(rng, x, pool):
        return function(x, axis=rng.randrange(x.ndim)) if x.size > 1 and min(x.shape) > 1 else x

    return step


def _convolved(rng, x, pool):
    taps = rng.choice(pool).ravel()[: rng.choice([1, 3, 60])]
    return (
        np.convolve(x.ravel(), taps, rng.choice(["full", "same", "valid"]))
        if x.size and taps.size
        else x
    )


def _complex_write(rng, x, pool):
    target, key = x * (1 + 0j), _key(rng, x.shape)
    target[key] += _partner(rng, target[key], [*pool, x[key]])
    return target


# Their numbers are not exact, so none of them rounds or compares with a round number.
SMOOTH_STEPS = (
    *(_pick, _convolved, _complex_write, *STEPS[10:17]),
    *map(_along, (np.fft.fft, np.fft.ifft, np.fft.irfft, np.cumsum, np.sum, np.mean)),
    _along(lambda x, axis: np.fft.rfft(x.real, axis=axis)),
    _along(lambda x, axis: np.cumprod(1 + x / (9 + abs(x) ** 2) / 9, axis)),
    lambda rng, x, pool: rng.choice([np.real, np.imag, np.conj, np.negative])(x),
    lambda rng, x, pool: x * _partner(rng, x, pool) + rng.choice([1j, 2, np.complex64(1 - 2j)]),
    lambda rng, x, pool: _partner(rng, x, pool) / (1j + x * x.conj()),
    lambda rng, x, pool: np.exp(1j * np.tanh(x.real)) * x,
    lambda rng, x, pool: np.atleast_2d(x) @ np.atleast_2d(x).mT.conj(),
    lambda rng, x, pool: np.where(x.real > 0.0123, x, _partner(rng, x, pool)),
)


def smooth_arguments(seed):
    rng, arrays = np.random.default_rng(seed), arguments(seed)
    return [
        rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if rng.random() < 0.6 else 0)
        for x in arrays
    ]


def program(seed, length=12, steps=STEPS):
    """A function whose steps depend only on the seed and on its arguments' shapes and dtypes."""

    def run(*args):
        rng, pool = random.Random(seed), [x.copy() for x in args]
        for _ in range(length):
            x = rng.choice(pool[-4:] + pool[-1:] + pool[:1])
            y = rng.choice(steps)(rng, x, pool)
            if y.size <= 400_000 and y.ndim <= 4 and y.dtype != np.float16:
                pool.append(y[...] if y.shape else np.reshape(y, 1))
        return [pool[-1], *rng.sample(pool, 3)]

    return run


def with_gradients(f):
    def loss(x, *others):
        results = f(x, *others)
        return sum(np.sum(y * y).real for y in results if y.dtype.kind in "fc") + np.sum(
            x
        ).real, results

    return ad.grad(loss, has_aux=True)


def assert_same(got, want):
    assert len(got) == len(want)
    for a, b in zip(got, want):
        assert (type(a), a.shape, a.dtype) == (type(b), b.shape, b.dtype)
        a, b = (x.get() if hasattr(x, "get") else x for x in (a, b))
        size = np.max(np.abs(b * 1.0), initial=1, where=np.isfinite(b))
        np.testing.assert_allclose(
            a * 1.0, b * 1.0, rtol=0, atol=1e-5 * size * (b.dtype.kind in "fc")
        )
