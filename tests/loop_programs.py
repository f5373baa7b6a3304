"""The text of random functions with loops, branches, lists, views and writes."""

import random

HEAD = """
import math
import numpy as np

class Box:
    def __init__(self, x):
        self.x = x
    def step(self, y):
        if y > self.x:
            self.x = 0.5 * (self.x + y)
            return y
        return 0.3 * self.x

def bend(x, y):
    if x > y:
        return math.sin(x - y)
    for _ in range(5):
        x = 0.5 * x + 0.1 * y
        if x * x < 0.01:
            return x + y
    return x

def f(p, data):
    a, b, c, k, on = p[0], 0.25, 0, 0, False
    u, v, m = data[:20] * p[1], np.zeros(20), np.outer(p, data[:6])
    w, box, table, kept = u[2:9], Box(p[2]), [0.5] * 30, [0.1]
"""
TAIL = """
    parts = a + 2 * b + 3 * c + k + on + box.x + np.sum(np.sin(m)) + sum(kept) + table[3]
    return parts + u @ data[:20] + np.sum(v * v) + w[1] + np.sum(np.array(table) * data[:30])
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []  # of the loops around the present line
        self.names = 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def integer(self):
        return self.pick(*self.counters, *self.counters, "k", "3", f"({self.counters[-1]} * 3 + k)")

    def index(self, n):
        return self.pick(f"{self.integer()} % {n}", f"-1 - {self.integer()} % {n}", "1", "-2")

    def vector(self):
        return self.pick("u", "v")

    def number(self, depth=1):
        x = lambda: self.number(depth - 1)
        if not depth or self.random.random() < 0.35:
            return self.pick(
                *("a", "b", "c", "box.x", "kept[-1]", "0.7"),
                lambda: f"p[{self.index(4)}]",
                lambda: f"data[{self.index(40)}]",
                lambda: f"{self.vector()}[{self.index(20)}]",
                lambda: f"w[{self.index(7)}]",
                lambda: f"m[{self.index(4)}, {self.index(6)}]",
                lambda: f"table[{self.index(30)}]",
            )
        return self.pick(
            lambda: f"({x()} + {x()})",
            lambda: f"({x()} - {x()} * {x()})",
            lambda: f"{x()} / (2 + np.cos({x()}))",
            lambda: f"max({x()}, {x()} + 0.013)",
            lambda: f"({x()} if {self.test()} else {x()})",
            lambda: f"bend({x()}, {x()} + 0.017)",
            lambda: f"box.step({x()} + 0.019)",
            lambda: f"np.sum({self.vector()}[: {self.index(20)}] * {x()})",
            lambda: "np.mean({0}[{1} : {1} + 3])".format(self.vector(), self.pick("k", "k + 1")),
            lambda: f"(m[{self.index(4)}] @ w[1:])",
            lambda: f"sum(data[n] * {x()} for n in range({self.integer()} % 4))",
        )

    def bounded(self):
        return (
            f"math.sin({self.number()})"
            if self.random.random() < 0.5
            else f"np.tanh({self.number()})"
        )

    def test(self):
        return self.pick(
            lambda: f"{self.number(0)} > {self.random.uniform(-0.5, 0.5):.4f}",
            lambda: f"{self.number(0)} < {self.number(0)} + 0.0123",
            lambda: f"{self.integer()} % 3 == 1",
            lambda: f"(on or {self.number(0)} > 0.2345)",
            lambda: f"not -0.3456 < {self.number(0)} < 0.3456",
        )

    def simple(self):
        x, v, i = self.bounded, self.vector, self.index
        return self.pick(
            lambda: f"{self.pick('a', 'b', 'c', 'box.x')} = {x()}",
            lambda: f"{self.pick('a', 'b', 'c', 'box.x')} = {x()}",
            lambda: f"{self.pick('a', 'b', 'c')} += 0.01 * {x()}",
            lambda: f"a, b = b, {x()}",
            lambda: f"k = (k + {self.integer()}) % 7",
            lambda: f"on = bool({self.test()})",
            lambda: f"{v()}[{i(20)}] = {x()}",
            lambda: f"{v()}[{i(20)}] += 0.1 * {x()}",
            lambda: f"w[{i(7)}] = {x()}",
            lambda: f"m[{i(4)}][{i(6)}] = {x()}",
            lambda: f"m[{i(4)}] = np.tanh(m[{i(4)}] + w[:6] * {x()})",
            lambda: f"{v()}[1:] = np.sin({v()}[:-1] + {x()})",
            lambda: f"{v()}[:] = 0.9 * {v()}[::-1]",
            lambda: f"{v()}[{i(20)} :] *= {x()}",
            lambda: "{0}[:{1}] = np.sin({2}[:{1}][::-1] + {3})".format(v(), i(20), v(), x()),
            lambda: f"v = np.tanh(u + v * {x()})",
            lambda: f"v[v > 0.4321] = {x()}",
            lambda: self.pick("u, v = v, u", "v = u.copy()", "v = u", "w = v[3:10]"),
            lambda: f"table[{i(30)}] = {x()}",
            lambda: f"kept.append({x()})",
        )

    def block(self, depth):
        return [line for _ in range(self.random.randint(1, 2)) for line in self.statement(depth)]

    def statement(self, depth):
        chance = self.random.random()
        if not depth or chance < 0.55:
            return [self.simple()]
        if chance < 0.65:
            return [f"if {self.test()}:", "    " + self.pick("continue", "continue", "break")]
        if chance < 0.85 or len(self.counters) > 1:
            heads = [f"if {self.test()}:", *self.pick([], ["else:"], [f"elif {self.test()}:"])]
            return [line for head in heads for line in (head, *indented(self.block(depth - 1)))]
        return self.loop(depth - 1)

    def loop(self, depth):
        self.names += 1
        i, x = f"i{self.names}", f"x{self.names}"
        count = self.pick("2", "5", f"{self.integer()} % 4") if self.counters else "36"
        head = self.pick(
            [f"for {i} in range({count}):"],
            [f"for {i} in reversed(range({count})):"],
            [f"for {i}, {x} in enumerate(data[: {count}]):", f"    b = math.sin(b + {x})"],
            [f"{i} = 0", f"while {i} < {count} and a < 0.9876:", f"    {i} += 1"],
        )
        self.counters.append(i)
        body = self.block(depth) + self.block(0)
        self.counters.pop()
        return head + indented(body)


def indented(lines):
    return ["    " + line for line in lines]


def text(seed):
    writer = Writer(seed)
    loops = writer.loop(2) + (writer.loop(0) if seed % 3 == 0 else [])
    return HEAD + "\n".join(indented(loops)) + TAIL
