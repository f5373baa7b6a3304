"""Random programs of views and writes, against plain NumPy and its complex-step derivatives."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, integer_array_indices
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import autodiff as ad

SHAPES = [(5,), (3, 4), (2, 3, 2), (24, 24)]  # the last takes the short ways for large arrays
VIEWS = [
    "{}.T",
    "{}.reshape(-1)",
    "{}.reshape(-1, order='F')",
    "{}.ravel()",
    "np.flip({})",
    "np.squeeze({})",
    "np.asarray({})",
    "{}[None]",
    "{}[...]",
]
COPIES = [
    "{}.copy()",
    "np.array({})",
    "np.sin({})",
    "np.ones({}.shape, x.dtype)",
    "np.zeros_like({})",
]
WHOLE_WRITES = ["{} *= {}", "{} -= {}", "{}[...] = {}", "np.multiply({0}, {1}, out={0})"]
PART_WRITES = ["{}[{}] = {}", "{}[{}] += {}", "{}[{}] *= {}"]


def compiled(lines, names):
    """The program as a function from x to one number, which every entry of every array affects."""
    terms = [f"np.sum(np.sin({a} + np.arange({a}.size).reshape({a}.shape)))" for a in names]
    body = ["a0 = x * 1", *lines, f"return {' + '.join(terms)}"]
    namespace = {"np": np, "array": np.array}
    exec("def f(x):\n    " + "\n    ".join(body), namespace)
    return namespace["f"]


def slope(f, x, v):
    return f(x + 1e-30j * v).imag * 1e30


class Programs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.lines, self.names = [], []

    @initialize(shape=st.sampled_from(SHAPES), order=st.sampled_from("CF"))
    def start(self, shape, order):
        rng = np.random.default_rng(0)
        self.x, self.v, self.w = (rng.uniform(-1, 1, shape).copy(order) for _ in range(3))
        self.names = ["a0"]
        self.plain = {"np": np, "array": np.array, "x": self.x, "a0": self.x * 1}

    def run(self, line):
        exec(line, self.plain)
        self.lines.append(line)

    def define(self, expression):
        if isinstance(eval(expression, self.plain), np.ndarray):
            self.names.append(f"a{len(self.names)}")
            self.run(f"{self.names[-1]} = {expression}")

    def pick(self, data):
        name = data.draw(st.sampled_from(self.names[::-1]))
        return name, self.plain[name].shape

    def subscript(self, data, shape):
        kinds = [basic_indices(shape, allow_newaxis=True).map(repr)]
        if shape and all(shape):
            entries = st.tuples(*(st.integers(-n, n - 1) for n in shape))
            kinds += [
                entries.map(repr),
                entries.map(lambda entry: "][".join(map(str, entry))),
                entries.map(lambda entry: repr(entry[0])),
                integer_array_indices(shape, result_shape=st.just((4,))).map(repr),
                st.just(f"np.arange({np.prod(shape)}).reshape({shape}) % 3 == 0"),
            ]
        return data.draw(st.one_of(kinds))

    def value(self, data, shape):
        """An expression that fits `shape`. It may overlap the array that it is written to."""
        name, own = self.pick(data)
        choices = ["0.5", f"np.cos(np.sum({name}))"]
        if np.prod(own) >= max(np.prod(shape), 1):
            choices += [f"{name}.reshape(-1)[::-1][:{int(np.prod(shape))}].reshape({shape})"]
        return data.draw(st.sampled_from(([name] if own == shape else []) + choices[::-1]))

    @rule(data=st.data(), form=st.sampled_from(VIEWS + COPIES))
    def derive(self, data, form):
        self.define(form.format(self.pick(data)[0]))

    @rule(data=st.data())
    def read_part(self, data):
        name, shape = self.pick(data)
        self.define(f"{name}[{self.subscript(data, shape)}]")

    @rule(data=st.data(), form=st.sampled_from(WHOLE_WRITES))
    def write_whole(self, data, form):
        name, shape = self.pick(data)
        self.run(form.format(name, self.value(data, shape)))

    @rule(data=st.data(), form=st.sampled_from(PART_WRITES))
    def write_part(self, data, form):
        name, shape = self.pick(data)
        key = self.subscript(data, shape)
        value = self.value(data, np.shape(eval(f"{name}[{key}]", self.plain)))
        # NumPy leaves the result open where a masked assignment overlaps its source.
        self.run(form.format(name, key, f"{value} * 1" if "==" in key else value))

    @rule(data=st.data())
    def write_where_positive(self, data):
        name, _ = self.pick(data)
        self.run(f"{name}[{name}.real > 0.123] = {self.value(data, ())} * 1")

    @invariant()
    def gradient_matches(self):
        if self.names:
            f = compiled(self.lines, self.names)
            value, gradient = ad.value_and_grad(f)(self.x)
            np.testing.assert_allclose(value, f(self.x), atol=1e-10)
            np.testing.assert_allclose(
                np.sum(gradient * self.v), slope(f, self.x, self.v), atol=1e-9
            )

    def teardown(self):
        if not self.names:
            return
        f, x, v, w = compiled(self.lines, self.names), self.x, self.v, self.w
        np.testing.assert_allclose(ad.jvp(f, (x,), (v,))[1], slope(f, x, v), atol=1e-9)
        curvature = (slope(f, x + 1e-7 * w, v) - slope(f, x - 1e-7 * w, v)) / 2e-7
        reverse = ad.grad(lambda x: np.sum(ad.grad(f)(x) * v))
        forward = lambda x: ad.jvp(ad.grad(f), (x,), (v,))[1]
        for second in (reverse, forward):
            np.testing.assert_allclose(np.sum(second(x) * w), curvature, rtol=1e-4, atol=1e-4)
        everything = lambda x: (*ad.value_and_grad(f)(x), reverse(x))
        fast = ad.jit(everything, strict=True)
        for point in (x, x + 1e-4 * w):
            for got, want in zip(fast(point), everything(point)):
                np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9)


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(max_examples=8, stateful_step_count=10)
