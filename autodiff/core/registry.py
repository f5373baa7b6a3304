"""The map from op names to gradient functions."""

import difflib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gradients import OPS

from . import definitions
from .errors import NoGradientError, RuleError
from .record import ForwardOperation
from .rules import builtin_rule

GradientFunction = Callable[[ForwardOperation, Any], Any]
F = TypeVar("F", bound=Callable[..., Any])

# One function that is recorded under two names. An override of the first reaches the second.
_TWINS = {
    "Round": "Rint",
    "Rint": "Round",
    "Sigmoid": "Expit",
    "Expit": "Sigmoid",
    "Sqrt": "Length",
}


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
        return self._registrar("reverse", name, override)

    def register_jvp(self, name: str, *, override: bool = False) -> Callable[[F], F]:
        """Decorator for a forward rule: `rule(op, tangents)` returns the output's tangent."""
        return self._registrar("forward", name, override)

    def _registrar(self, mode: str, name: str, override: bool) -> Callable[[F], F]:
        rules = self.user_rules if mode == "reverse" else self.forward_rules
        if not isinstance(name, str):
            raise RuleError("A rule is registered under its op's name.", 'write register("Name").')

        def register(rule: F) -> F:
            if name not in self and name not in rules and not definitions.is_defined(name):
                _require_new(name, override)
            replaced, is_built_in = rules.get(name), name in OPS
            is_taken = is_built_in or replaced is not None
            if is_taken and not override and not definitions.is_open(name, mode, replaced):
                raise RuleError(f"The op {name!r} already has a rule.", "pass override=True.")
            definitions.assign(name, mode, rule, replaced, is_built_in)
            rules[name] = rule
            twin = _TWINS.get(name) if definitions.serves(rule, name, is_built_in=True) else None
            if twin is not None and rules.get(twin) in (None, replaced):
                rules[twin] = rule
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


def _require_new(name: str, override: bool) -> None:
    """Raise unless the unknown `name` may be that of a primitive that is still to be defined."""
    if override and "scipy" in sys.modules:  # its ops are loaded when a trace first needs them
        for part in pkgutil.iter_modules(importlib.import_module("gradients.scipy").__path__):
            importlib.import_module(f"gradients.scipy.{part.name}")
    spellings = {known.lower(): known for known in OPS}
    folded = name.lower().replace("_", "")
    if name not in OPS and (override or folded in spellings):
        close = [repr(spellings[x]) for x in difflib.get_close_matches(folded, spellings, 1)]
        raise RuleError(
            f"No op is called {name!r}, so this rule would never run.",
            f"write {close[0] if close else 'a name from list(ad.default_registry)'}, or define "
            "your primitive before its rule.",
        )


def missing_rule(name: str, line: str | None = None) -> NoGradientError:
    fix = f"register one with @ad.register_gradient({name!r})."
    return NoGradientError(f"The op {name!r} has no gradient rule.", fix, line)


default_registry = GradientRegistry()
register_gradient = default_registry.register
register_jvp = default_registry.register_jvp
