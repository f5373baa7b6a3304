"""Nestings with objects in them, which may share their parts and refer back to each other."""

import functools
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from numpy import ndarray

from gradients.arrays import Traced, has_memory

from . import members
from .errors import ArgumentError
from .members import Attribute, Key, Kind, Members, layouts, members_of

Selector = Callable[[Any, Any], bool]  # whether a value within this object is a leaf
Split = Callable[[Any], tuple[list[Any], Any]]
Trail = tuple[Any, Key] | None  # the trail to the holder, and the last step

_PLAIN = frozenset((type(None), bool, int, str, bytes))
_NUMBERS_OR_PLAIN = _PLAIN | {float, complex}
_LINK_DEPTH = 6


class Static(NamedTuple):
    value: Any


class SplitLeaf(NamedTuple):
    """Something that `split` takes apart, with the numbers of its leaves."""

    structure: Any
    leaves: range


class Branch:
    """A container or object. A part is a `Branch`, a `SplitLeaf`, `Static`, or a leaf's number."""

    __slots__ = ("original", "owner", "parts", "trail")

    def __init__(self, original: Any, owner: Any, trail: Trail) -> None:
        self.original, self.trail = original, trail
        self.owner = owner  # the object that it is, or that it lies in, or None
        self.parts: dict[Key, Part] = {}


Part = Branch | SplitLeaf | Static | int


def steps(trail: Trail) -> list[Key]:
    found = []
    while trail is not None:
        trail, key = trail
        found.append(key)
    return found[::-1]


def _spelled(trail: Trail, root: str) -> str:
    return root + "".join(map(members.spelled, steps(trail)))


def _has_identity(x: Any) -> bool:
    """Equal numbers may be one object by chance, but arrays are not."""
    if isinstance(x, Traced):
        numbers = x.concrete()
        return bool(x.shape) or (type(numbers) is ndarray and not numbers.shape)  # type: ignore[attr-defined]
    return isinstance(x, ndarray) or (has_memory(x) and bool(x.shape))


class Blueprint:
    """Takes a nesting apart, and builds others like it. It serves where optree's structure does.

    Outside objects everything is a leaf, and within them what `selects` says. An array that an
    ordinary object reaches in two ways is one leaf. A dataclass is a record, as a tuple is: each
    of its places counts, unless it leads back to itself.
    """

    def __init__(
        self, tree: Any, selects: Selector, split: Split, closed: Iterable[int] = ()
    ) -> None:
        """`closed` are the ids of objects to treat as leaves."""
        self.tree = tree
        self._selects, self._split, self._closed = selects, split, frozenset(closed)
        if not self._scan(tree, shares_all=False):
            self._scan(tree, shares_all=True)

    def _scan(self, tree: Any, shares_all: bool) -> bool:
        self.leaves: list[Any] = []
        self.trails: list[Trail] = []
        self.nodes: list[Branch] = []
        self.within_objects: set[int] = set()  # the numbers of such leaves
        self._shared: dict[int, Part] = {}
        self.root = self._part(tree, None, None, shares_all)
        stack: list[tuple[Branch, Iterator[tuple[Key, Any]], bool]] = []
        path: set[int] = set()
        entered = 0
        while stack or entered < len(self.nodes):
            if entered < len(self.nodes):
                node, entered = self.nodes[entered], entered + 1
                shares = id(node.original) in self._shared
                if not shares and id(node.original) in path:
                    return False
                path.add(id(node.original))
                stack.append((node, iter(_lasting_members(node.original).items()), shares))
            node, rest, shares = stack[-1]
            for key, x in rest:
                node.parts[key] = self._part(x, node.owner, (node.trail, key), shares)
                if entered < len(self.nodes):
                    break
            else:
                path.discard(id(stack.pop()[0].original))
        return True

    def _part(self, x: Any, owner: Any, trail: Trail, shares: bool) -> Part:
        layout = layouts[type(x)]
        if layout is not None and id(x) not in self._closed:
            if layout.kind is not Kind.CONTAINER:
                owner, shares = x, shares or layout.kind is Kind.OBJECT
            elif owner is not None and self._is_plain(x, owner):
                return Static(x)
            if shares and id(x) in self._shared:
                return self._shared[id(x)]
            self.nodes.append(node := Branch(x, owner, trail))
            return self._shared.setdefault(id(x), node) if shares else node
        if x is None:
            return Static(x)
        if shares and id(x) in self._shared:
            return self._shared[id(x)]
        leaves, structure = ([x], None) if type(x) in (ndarray, float) else self._split(x)
        start = len(self.leaves)
        if owner is not None:
            chosen = [leaf for leaf in leaves if self._selects(leaf, owner)]
            if len(chosen) < len(leaves) and not any(isinstance(y, Traced) for y in chosen):
                return Static(x)
            self.within_objects.update(range(start, start + len(leaves)))
        self.leaves += leaves
        self.trails += [trail] * len(leaves)
        is_leaf = structure is None or structure.is_leaf()
        part = start if is_leaf else SplitLeaf(structure, range(start, len(self.leaves)))
        if shares and (not is_leaf or _has_identity(x)):
            self._shared[id(x)] = part
        return part

    def _is_plain(self, x: Any, owner: Any) -> bool:
        """Such as a shape or a vocabulary, which need not be looked into."""
        items = (*x, *x.values()) if isinstance(x, dict) else x
        return bool(x) and _PLAIN.issuperset(map(type, items)) and not self._selects(0, owner)

    def prune(self) -> None:
        """Let what holds no leaf stay itself in a copy."""
        kept = self._holding_leaves()
        self.nodes = [node for node in self.nodes if node in kept]
        for node in self.nodes:
            for key, part in node.parts.items():
                if type(part) is Branch and part not in kept:
                    node.parts[key] = Static(part.original)

    def _holding_leaves(self) -> set[Branch]:
        holders: dict[Branch, list[Branch]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for part in node.parts.values():
                if type(part) is Branch:
                    holders[part].append(node)
        pending = [n for n in self.nodes if {int, SplitLeaf} & set(map(type, n.parts.values()))]
        found = set(pending)
        while pending:
            fresh = set(holders[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return found

    @property
    def num_leaves(self) -> int:
        return len(self.leaves)

    def is_leaf(self) -> bool:
        return False

    def place(self, i: int, root: str) -> str:
        return _spelled(self.trails[i], root)

    def statics(self, root: str) -> Iterator[tuple[str, Any]]:
        for node in self.nodes:
            for key, part in node.parts.items():
                if type(part) is Static and type(part.value) not in _PLAIN:
                    yield _spelled((node.trail, key), root), part.value

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        return Copy(self, list(leaves)).root

    def blank(self, leaves: Iterable[Any]) -> Any:
        """A derivative, which has None for all that is static."""
        return Copy(self, list(leaves), is_blank=True).root

    def leaves_of(self, tree: Any, role: str, may_lack: bool = False) -> list[Any]:
        """The entries of `tree` at the leaves, and None beneath a None.

        With `may_lack`, that goes also for what one of its objects does not have.
        """
        found: dict[int, Any] = {}
        pending: list[tuple[Part, Any, Trail]] = [(self.root, tree, None)]
        seen: set[tuple[Branch, int]] = set()
        while pending:
            part, x, trail = pending.pop()
            if x is None:
                continue
            if isinstance(part, SplitLeaf):
                given, structure = self._split(x)
                if structure != part.structure:
                    raise _misfit(role, trail, "other labels or dtypes")
                found.update(zip(part.leaves, given))
            elif isinstance(part, int) and found.setdefault(part, x) is not x:
                first, second = self.place(part, ""), _spelled(trail, "")
                raise ArgumentError(
                    f"{first} and {second} are one array, but in {role} they are two.",
                    "put one array in both places, or give the object a .copy() for one of them.",
                )
            elif isinstance(part, Branch) and (part, id(x)) not in seen:
                seen.add((part, id(x)))
                theirs = _counterparts(part, x, role, trail, may_lack and part.owner is not None)
                pending += [(p, theirs.get(k), (trail, k)) for k, p in part.parts.items()]
        return [found.get(i) for i in range(self.num_leaves)]


def _lasting_members(x: Any) -> Members:
    """Without cached properties, which a copy must compute from its own numbers."""
    found = members_of(x)
    for name in layouts[type(x)].cached:  # type: ignore[union-attr]
        found.pop(Attribute(name), None)
    return found


def _counterparts(node: Branch, x: Any, role: str, trail: Trail, may_lack: bool) -> Members:
    kind = type(node.original)
    if type(x) is not kind and not (issubclass(kind, dict) and type(x) in members.MAPPINGS):
        raise _misfit(role, trail, f"a {x.__class__.__name__}, and not a {kind.__name__}")
    theirs = members_of(x)
    if not may_lack:
        for key, part in node.parts.items():
            if key not in theirs and type(part) is not Static:
                raise _misfit(role, (trail, key), "nothing")
        if node.owner is None and len(theirs) != len(node.parts):
            raise _misfit(role, trail, f"{len(theirs)} entries, and not {len(node.parts)}")
    return theirs


def _misfit(role: str, trail: Trail, what: str) -> ArgumentError:
    return ArgumentError(
        f"The nesting of {role} does not fit: at {_spelled(trail, '') or 'the top'} it has {what}.",
        "give one entry per array, in the same containers and classes, as ad.tree.map does.",
    )


class Copy:
    """A nesting that was built from a blueprint, and what each of its nodes was given."""

    def __init__(self, blueprint: Blueprint, leaves: list[Any], is_blank: bool = False) -> None:
        self.blueprint, self.leaves, self._is_blank = blueprint, leaves, is_blank
        nodes = [node for node in blueprint.nodes if not isinstance(node.original, tuple)]
        self.made = {node: members.empty_like(node.original) for node in nodes}
        self.given: dict[Branch, Members] = {}
        self._tables: dict[range, Any] = {}
        for node in nodes:
            made, self.given[node] = self.made[node], self._members(node)
            for key, value in self.given[node].items():
                members.put(made, key, value)
        self.root = self._value(blueprint.root) if blueprint.nodes else blueprint.tree

    def _members(self, node: Branch) -> Members:
        return {self._key(key): self._value(part) for key, part in node.parts.items()}

    def _key(self, key: Key) -> Key:
        return key if type(key) in (Attribute, int, str) else self._twins.get(id(key), key)

    def _value(self, part: Part) -> Any:
        if isinstance(part, int):
            return self.leaves[part]
        if isinstance(part, Static):
            if self._is_blank:
                return None
            return part.value if type(part.value) in _PLAIN else self._relinked(part.value)
        if isinstance(part, SplitLeaf):
            if part.leaves not in self._tables:
                leaves = [self.leaves[i] for i in part.leaves]
                self._tables[part.leaves] = part.structure.unflatten(leaves)
            return self._tables[part.leaves]
        if part not in self.made:
            self.made[part] = members.tuple_like(part.original, self._members(part))
        return self.made[part]

    @functools.cached_property
    def _twins(self) -> dict[int, Any]:
        """By the id of an original that is known by its identity."""
        pairs = zip(self.blueprint.leaves, self.leaves)
        found = {id(old): new for old, new in pairs if _has_identity(old)}
        return found | {id(node.original): made for node, made in self.made.items()}

    def _relinked(self, x: Any, depth: int = _LINK_DEPTH) -> Any:
        """A method, a closure or the like, with the copy in the place of the original."""
        if id(x) in self._twins:
            return self._twins[id(x)]
        parts, rebuild = _links(x) if depth else ((), None)
        found = [self._relinked(part, depth - 1) for part in parts]
        if rebuild is not None and any(new is not old for new, old in zip(found, parts)):
            return self._twins.setdefault(id(x), rebuild(found))
        return x


def _links(x: Any) -> tuple[Iterable[Any], Callable[[list[Any]], Any] | None]:
    """What something static refers to, and how to make one that refers to other things."""
    kind: Any = type(x)
    if kind is types.MethodType:
        return (x.__func__, x.__self__), lambda parts: kind(*parts)
    if kind is functools.partial:
        return (x.func, x.args, x.keywords), lambda parts: kind(parts[0], *parts[1], **parts[2])
    if kind is types.FunctionType:
        return (x.__closure__, x.__defaults__, x.__kwdefaults__), lambda parts: _function(x, *parts)
    if kind is weakref.ref:
        return (x(),), lambda parts: weakref.ref(*parts)
    if kind in weakref.ProxyTypes:
        return (_behind(x),), lambda parts: weakref.proxy(*parts)
    if kind is types.CellType and x != types.CellType():
        return (x.cell_contents,), lambda parts: kind(*parts)
    if kind in (list, tuple, set, frozenset) and not _NUMBERS_OR_PLAIN.issuperset(map(type, x)):
        return list(x), kind
    if kind is dict and not _NUMBERS_OR_PLAIN.issuperset(map(type, x.values())):
        return list(x.values()), lambda parts: dict(zip(x, parts))
    if hasattr(kind, "with_function") and kind.__module__.startswith("autodiff."):  # a transform
        return (x.function,), lambda parts: x.with_function(*parts)
    return (), None


def _behind(proxy: Any) -> Any:
    try:
        return proxy.__sizeof__.__self__  # a proxy hands out its object's own methods
    except (ReferenceError, AttributeError):
        return None


def _function(f: types.FunctionType, closure: Any, defaults: Any, keywords: Any) -> Any:
    other = types.FunctionType(f.__code__, f.__globals__, f.__name__, defaults, closure)
    other.__kwdefaults__ = keywords
    vars(other).update(vars(f))
    return other
