"""The map from op names to gradient functions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gradients import OPS

from .errors import NoGradientError, RuleError
from .record import ForwardOperation
from .rules import builtin_rule

GradientFunction = Callable[[ForwardOperation, Any], Any]
F = TypeVar("F", bound=Callable[..., Any])


class GradientRegistry:
    """Gradient functions by op name. A new registry holds the built-in ones.

    A gradient function takes `(op, grad)` and returns one gradient, or None, per input.
    """

    def __init__(self) -> None:
        self.user_rules: dict[str, GradientFunction] = {}
        self.forward_rules: dict[str, GradientFunction] = {}
        self.version = 0  # tells `jit` that its recordings are out of date

    def register(self, name: str, *, override: bool = False) -> Callable[[F], F]:
        """Decorator that makes `rule(op, grad)` the gradient function of the op `name`."""
        return self._registrar(self.user_rules, name, override, lambda: name in self)

    def register_jvp(self, name: str, *, override: bool = False) -> Callable[[F], F]:
        """Decorator for a forward rule: `rule(op, tangents)` returns the output's tangent."""
        rules = self.forward_rules
        return self._registrar(rules, name, override, lambda: name in rules or name in OPS)

    def _registrar(
        self, rules: dict[str, Any], name: str, override: bool, taken: Callable[[], bool]
    ) -> Callable[[F], F]:
        if not isinstance(name, str):
            raise RuleError("A rule is registered under its op's name.", 'write register("Name").')

        def register(rule: F) -> F:
            if taken() and not override:
                raise RuleError(f"The op {name!r} already has a rule.", "pass override=True.")
            rules[name] = rule
            self.version += 1
            return rule

        return register

    def lookup(self, name: str) -> GradientFunction:
        """The gradient function of the op `name`."""
        if name in self.user_rules:
            return self.user_rules[name]
        if name in OPS:
            return functools.partial(builtin_rule, OPS[name])
        raise missing_rule(name)

    def copy(self) -> "GradientRegistry":
        """An independent registry with the same rules."""
        other = GradientRegistry()
        other.user_rules, other.forward_rules = dict(self.user_rules), dict(self.forward_rules)
        return other

    def __contains__(self, name: object) -> bool:
        return name in self.user_rules or name in OPS

    def __iter__(self) -> Iterator[str]:
        return iter(OPS | self.user_rules)

    def __len__(self) -> int:
        return len(OPS | self.user_rules)


def missing_rule(name: str, line: str | None = None) -> NoGradientError:
    fix = f"register one with @ad.register_gradient({name!r})."
    return NoGradientError(f"The op {name!r} has no gradient rule.", fix, line)


default_registry = GradientRegistry()
register_gradient = default_registry.register
register_jvp = default_registry.register_jvp
