"""Random numbers in a recording: each draw is a call on the real generator, in its turn."""

import functools
import operator
import pickle
import random
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import optree

from gradients import Op
from gradients.arrays import Array

from ...codegen.loops.steps import Unsupported
from ...codegen.program import Program
from ...core.trace import opaque, state
from ...core.tracer import NO_ATTRS, Tracer, detached, live
from ...cpython.callsite import user_line
from ...frontend.dispatch.adoption import adopted
from ...graph.nodes import Node
from ..errors import Reason, Refusal
from ..loops.body import open_body
from ..recorder import Recorder, is_dynamic

_OF_NUMPY = """
beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric
integers laplace logistic lognormal logseries multinomial multivariate_hypergeometric
multivariate_normal negative_binomial noncentral_chisquare noncentral_f normal pareto permutation
permuted poisson power rand randint randn random random_sample rayleigh shuffle standard_cauchy
standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises wald
weibull zipf
"""
_OF_PYTHON = """
betavariate expovariate gammavariate gauss lognormvariate normalvariate paretovariate randint random
randrange triangular uniform vonmisesvariate weibullvariate
"""


class Family(NamedTuple):
    draws: frozenset[str]
    save: Callable[[Any], Any]
    load: Callable[[Any, Any], None]
    seed: Callable[[], Any]  # what its class is made from


FAMILIES: dict[type, Family] = {
    np.random.Generator: Family(
        frozenset(_OF_NUMPY.split()),
        lambda generator: generator.bit_generator.state,
        lambda generator, saved: setattr(generator.bit_generator, "state", saved),
        lambda: np.random.PCG64(0),
    ),
    np.random.RandomState: Family(
        frozenset(_OF_NUMPY.split()),
        lambda generator: generator.get_state(legacy=False),
        np.random.RandomState.set_state,
        int,
    ),
    random.Random: Family(
        frozenset(_OF_PYTHON.split()), random.Random.getstate, random.Random.setstate, int
    ),
}


def generator_of(x: Any) -> Any:
    """`x` if it is a generator, that of a method such as `np.random.normal`, or else None."""
    if type(x) in (MethodType, BuiltinMethodType):
        family = FAMILIES.get(type(x.__self__))
        return x.__self__ if family and getattr(x, "__name__", "") in family.draws else None
    return x if type(x) in FAMILIES else None


class Position:
    """Where a generator is in its stream."""

    def __init__(self, generator: Any) -> None:
        self.generator, self._saved = generator, FAMILIES[type(generator)].save(generator)

    def is_present(self) -> bool:
        return _bits(self._saved) == _bits(Position(self.generator)._saved)

    def restore(self) -> None:
        FAMILIES[type(self.generator)].load(self.generator, self._saved)


def _bits(saved: Any) -> list[bytes]:
    return list(map(pickle.dumps, optree.tree_leaves(saved)))


class Stream:
    """The draws from one generator during a recording."""

    recorder: Recorder | None = None
    node: Node  # the generator, as an input

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.start = self.position = Position(generator)

    def stand_in(self, x: Any) -> Any:
        """For the generator, or for one of its methods."""
        if x is not self.generator:
            return functools.partial(self.call, x.__name__)
        kind: Any = type(x)
        proxy = _proxy_class(kind)(FAMILIES[kind].seed())
        proxy._stream = self
        return proxy

    def refuse(self, why: str) -> NoReturn:
        assert self.recorder is not None
        self.recorder.refuse(why)
        raise Refusal(Reason(why, user_line()))

    def attribute(self, name: str) -> Any:
        if name in FAMILIES[type(self.generator)].draws:
            return functools.partial(self.call, name)
        if self.recorder in state.open:
            self.refuse(f"it uses `.{name}` of a random generator, which is not a draw of numbers")
        return getattr(self.generator, name)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        recorder = self.recorder
        if recorder is None or recorder not in state.open:
            return getattr(self.generator, name)(*args, **kwargs)
        if open_body():
            raise Unsupported("it draws random numbers")
        if not self.position.is_present():
            self.refuse(HIDDEN_DRAW)
        target = args[0] if name == "shuffle" and args else kwargs.get("out")
        if name == "shuffle" and type(target) is np.ndarray and is_dynamic(target):
            args = (target := adopted(name, target), *args[1:])
        if (name == "shuffle" or target is not None) and not isinstance(target, Tracer):
            self.refuse(f"`.{name}` writes to something that is not a traced array")
        leaves, structure = optree.tree_flatten((args, kwargs))
        places = [i for i, x in enumerate(leaves) if isinstance(x, Tracer | np.ndarray)]
        template = [None if i in places else x for i, x in enumerate(leaves)]

        def impl(generator: Any, *arrays: Array) -> Any:
            given = dict(zip(places, map(detached, arrays) if is_written else arrays))
            args, kwargs = structure.unflatten([given.get(i, x) for i, x in enumerate(template)])
            result = getattr(generator, name)(*args, **kwargs)
            return args[0] if name == "shuffle" else result

        is_written, values = target is not None, [live(leaves[i]) for i in places]
        nodes = self.node, *map(recorder.node_of, values)
        with opaque():
            y = impl(
                self.generator, *(x.concrete() if isinstance(x, Tracer) else x for x in values)
            )
        self.position = Position(self.generator)
        if not is_dynamic(y) and type(y) is not int:
            self.refuse(f"`.{name}` gives a {type(y).__name__}, and not numbers")
        recorder.follows_integers |= type(y) is int
        op = Op(
            f"Draw{name.title().replace('_', '')}",
            impl if places else _simple(name, args, kwargs),
            "opaque",
        )
        drawn = recorder.follow(y, op, nodes, NO_ATTRS)
        if target is None:
            return drawn
        target[...] = drawn
        return None if name == "shuffle" else target


HIDDEN_DRAW = "a library or a primitive draws from a random generator that it draws from too"


def is_stand_in(x: Any) -> bool:
    return type(x) is Stream or any(type(x) is _proxy_class(kind) for kind in FAMILIES)


def _simple(name: str, args: Any, kwargs: Any) -> Callable[[Any], Any]:
    """With copies of the lists among its arguments, which the function may go on to change."""
    args, kwargs = optree.tree_map(lambda x: x, (args, kwargs))
    return operator.methodcaller(name, *args, **kwargs)


@functools.cache
def _proxy_class(kind: type) -> type:
    """A subclass, since compiled code asks for one. Its own state is never drawn from."""

    def member(name: str) -> property:
        def get(self: Any) -> Any:
            stream = vars(self).get("_stream")
            return getattr(super(proxy, self), name) if stream is None else stream.attribute(name)

        return property(get)

    names = [name for name in dir(kind) if name[0] != "_"] + ["__reduce__", "__reduce_ex__"]
    proxy: Any = type(kind.__name__, (kind,), {name: member(name) for name in names})
    return proxy


class Rewinding:
    """A program that draws. Unless it runs to its end, the generators are left as they were."""

    def __init__(self, program: Program, inputs: Sequence[Any]) -> None:
        self._program, self.describe = program, program.describe
        kinds = enumerate(map(type, inputs))
        self._generators = [(i, FAMILIES[kind]) for i, kind in kinds if kind in FAMILIES]

    def __call__(self, inputs: Sequence[Any]) -> list[Array] | None:
        saved, outputs = [family.save(inputs[i]) for i, family in self._generators], None
        try:
            outputs = self._program(inputs)
            return outputs
        finally:
            for (i, family), position in zip(self._generators, saved) if outputs is None else ():
                family.load(inputs[i], position)
