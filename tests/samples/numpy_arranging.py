"""Functions and methods that move entries: views, joins, gathers and writes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import Sample, complex_, real

MASK = np.array([[True, False, True], [False, True, True]])


def writing(write):
    """A function that returns a copy of its first argument after `write` has changed it."""

    def function(x, *args):
        y = x.copy()
        write(y, *args)
        return y

    return function


def set_flat(y, v):
    y.flat[1::2] = v
    y.flat[0] = y.flat[-1]


def set_parts(z, v):
    z.real = v
    z[0].imag = v[0]


SAMPLES = {
    "SlidingWindows": [Sample(lambda x: sliding_window_view(x, (2, 3)), real(3, 4))],
    "OverlapAdd": [Sample(lambda x: sliding_window_view(x, 2, 0), real(5, 2))],
    "Reinterpret": [
        Sample(lambda z: z.view(z.real.dtype), complex_(2, 2)),
        Sample(lambda x: x.view(np.result_type(x, 1j)), real(2, 4)),
    ],
    "np.ravel": [Sample(lambda x: (np.ravel(x), x.ravel("F"), x.T.flatten("K")), real(2, 3))],
    "np.expand_dims": [Sample(lambda x: np.expand_dims(x, (0, -1)).squeeze(0), real(2, 3))],
    "np.atleast_3d": [
        Sample(lambda x: (np.atleast_1d(x[0]), np.atleast_2d(x), np.atleast_3d(x)), real(3))
    ],
    "np.rollaxis": [Sample(lambda x: np.matrix_transpose(np.rollaxis(x, 2)), real(2, 3, 4))],
    "np.flip": [Sample(lambda x: (np.flip(x), np.fliplr(x), np.flipud(x)), real(2, 3))],
    "np.rot90": [Sample(np.rot90, real(2, 3))],
    "np.broadcast_arrays": [Sample(np.broadcast_arrays, real(2, 1), real(3))],
    "np.astype": [Sample(lambda x: np.astype(x, complex), real(3))],
    "np.stack": [Sample(lambda a, b: np.stack([a, b, a], -1), real(2, 3), real(2, 3))],
    "np.hstack": [Sample(lambda a, b: (np.hstack([a, b[0]]), np.vstack([a, b])), real(3), real(3))],
    "np.dstack": [Sample(lambda a: (np.dstack([a, a]), np.column_stack([a, a[:, 0]])), real(2, 3))],
    "np.block": [Sample(lambda a, b: np.block([[a, a], [b]]), real(2, 2), real(4))],
    "np.append": [Sample(np.append, real(2, 2), real(3))],
    "np.insert": [Sample(lambda x, v: np.insert(x, [2, 0], v, 1), real(2, 3), real(2))],
    "np.delete": [Sample(lambda x: np.delete(x, [0, 2], 1), real(2, 4))],
    "np.split": [Sample(lambda x: (np.split(x, [1, 3], 1), np.array_split(x, 3, 1)), real(2, 4))],
    "np.hsplit": [
        Sample(lambda x: (np.hsplit(x, 2), np.vsplit(x, 2), np.dsplit(x, [1])), real(2, 2, 2))
    ],
    "np.unstack": [Sample(lambda x: np.unstack(x, axis=1), real(2, 3))],
    "np.tile": [Sample(lambda x: np.tile(x, (2, 1, 2)), real(2, 3))],
    "np.repeat": [Sample(lambda x: (np.repeat(x, 2), x.repeat([2, 0, 1], 1)), real(2, 3))],
    "np.resize": [Sample(lambda x: np.resize(x, (2, 4)), real(3))],
    "np.diagonal": [Sample(lambda x: np.diagonal(x, 1, 2, 0), real(3, 2, 3))],
    "np.trace": [Sample(np.trace, real(3, 3))],
    "np.diag": [Sample(lambda x: (np.diag(x), np.diag(x[0], -1), np.diagflat(x)), real(2, 2))],
    "np.tril": [Sample(lambda x: (np.tril(x, -1), np.triu(x, 1)), real(2, 3, 4))],
    "np.take": [Sample(lambda x: np.take(x, [[0, 5], [-1, 0]], 1, mode="wrap"), real(2, 3))],
    "np.take_along_axis": [
        Sample(lambda x: np.take_along_axis(x, np.argmin(x, 1, keepdims=True), 1), real(2, 3))
    ],
    "np.compress": [Sample(lambda x: (x.compress([0, 1], 1), np.extract(MASK, x)), real(2, 3))],
    "np.choose": [Sample(lambda a, b: np.choose(np.argsort(b), [a, b, 1.0]), real(2, 1), real(3))],
    "np.select": [Sample(lambda x: np.select([x > 1, x > 0], [x * x, 2.0], x), real(5))],
    "np.piecewise": [
        Sample(lambda x: np.piecewise(x, [x > 0], [np.sqrt, np.sin]), real(4), branches=True)
    ],
    "np.clip": [Sample(lambda x, b: (np.clip(x, b, None), x.clip(-1, b)), real(2, 3), real(3))],
    "np.nan_to_num": [Sample(lambda x: np.nan_to_num(np.where(x > 0, x, np.nan)), real(2, 3))],
    "np.pad": [
        Sample(lambda x, c: np.pad(x, (1, 2), constant_values=c), real(2, 2), real(2)),
        Sample(lambda x: np.pad(x, (1, 5), "reflect", reflect_type="odd"), real(3)),
        Sample(lambda x: [np.pad(x, 2, m) for m in ("edge", "wrap", "linear_ramp")], real(3)),
    ],
    "np.full_like": [Sample(lambda x: np.full_like(x, x[0]) + np.ones_like(x), real(3))],
    "np.linspace": [Sample(lambda a, b: np.linspace(a, b, 4, axis=1), real(2), real())],
    "np.logspace": [Sample(lambda x: np.logspace(x[0], x[1], 3), real(2))],
    "np.geomspace": [Sample(lambda x: np.geomspace(*np.exp(x), 4), real(2))],
    "np.meshgrid": [Sample(np.meshgrid, real(2), real(3))],
    "np.apply_along_axis": [Sample(lambda x: np.apply_along_axis(np.diag, 0, x), real(2, 3))],
    "np.apply_over_axes": [Sample(lambda x: np.apply_over_axes(np.sum, x, [0, 2]), real(2, 3, 2))],
    "np.copyto": [Sample(writing(lambda y, v: np.copyto(y, v, where=y > 0)), real(2, 3), real(3))],
    "np.put": [Sample(writing(lambda y, v: np.put(y, [4, -1, 4], v)), real(2, 3), real(2))],
    "np.putmask": [Sample(writing(lambda y, v: np.putmask(y, y > 0, v)), real(2, 3), real(4))],
    "np.place": [Sample(writing(lambda y, v: np.place(y, y > 0, v)), real(2, 3), real(2))],
    "np.put_along_axis": [
        Sample(
            writing(lambda y, v: np.put_along_axis(y, y.argmax(1, keepdims=True), v, 1)),
            real(2, 3),
            real(2, 1),
        )
    ],
    "np.fill_diagonal": [Sample(writing(np.fill_diagonal), real(4, 3), real(2))],
    "np.add.at": [Sample(writing(lambda y, v: np.add.at(y, [2, 0, 2], v)), real(3), real(3))],
    "np.multiply.at": [
        Sample(writing(lambda y, v: np.multiply.at(y, [2, 0, 2], v)), real(3, 2), real(2))
    ],
    "ndarray.fill": [Sample(writing(lambda y, v: y[1].fill(v[0])), real(2, 3), real(1))],
    "ndarray.sort": [Sample(writing(lambda y: y.T.sort()), real(3, 2))],
    "ndarray.flat": [Sample(writing(set_flat), real(2, 3), real(2))],
    "ndarray.real": [Sample(writing(set_parts), complex_(2, 2), real(2))],
    "ndarray.tolist": [Sample(lambda x: x * x.tolist()[1][0] * x.item(3), real(2, 2))],
}
