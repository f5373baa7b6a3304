"""The walk over code: from what each line names to the values that the survey visits."""

import collections
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType

from ...cpython.mentions import Site, Use, uses_in, uses_run
from . import known, libraries
from .attributes import ABSENT, EVERY
from .guards import Ref
from .known import Verdict
from .observing import ANY_OWNER, BY_GETTER, ENTRY, LOOKUPS, Read
from .survey import Survey


def read_code(survey: Survey, function: Ref, on_entry: Callable[[], None]) -> None:
    """Follow what a function's code names, and that of the functions that it defines."""
    code = function.value.__code__
    if not libraries.is_packaged(function.value):
        _read(survey, function, on_entry)
        return
    survey.has_packages = True
    if survey.observes:
        _read_as_it_runs(survey, function, code, set(code.co_freevars), on_entry)
    else:
        survey.postponed.append(functools.partial(_read, survey, function, on_entry))


def _inner(code: CodeType, captured: set[str]) -> list[tuple[CodeType, set[str]]]:
    return [(c, captured & set(c.co_freevars)) for c in code.co_consts if type(c) is CodeType]


def _read(survey: Survey, function: Ref, on_entry: Callable[[], None]) -> None:
    code = function.value.__code__
    if not survey.has_run(code):
        return
    on_entry()
    pending = [(code, set(code.co_freevars))]
    while pending:
        code, captured = pending.pop()
        survey.codes[id(code)] = code
        ran = survey.coverage.lines.get(id(code)) if survey.coverage else None
        blocks = survey.coverage.blocks.get(id(code)) if survey.coverage else None
        uses = uses_run(code, blocks) if blocks else uses_in(code)
        for use in uses if survey.has_run(code) else ():
            if ran is None or not use.line or use.line in ran:
                _follow(survey, function, code, captured, use)
        survey.note_strings(code.co_consts)
        pending += _inner(code, captured)


def _read_as_it_runs(
    survey: Survey, function: Ref, code: CodeType, captured: set[str], on_entry: Callable[[], None]
) -> None:
    def follow(line: int) -> None:
        if line == ENTRY:
            on_entry()
            survey.note_strings(code.co_consts)
            for inner in _inner(code, captured):
                _read_as_it_runs(survey, function, *inner, lambda: None)
        for use in _uses_by_line(code).get(line, ()):
            _follow(survey, function, code, captured, use)

    survey.is_plain = False
    survey.codes[id(code)] = code
    survey.packaged.setdefault(id(code), []).append(follow)
    for line in sorted(survey.package_lines.get(id(code), ())):
        follow(line)


@functools.lru_cache(maxsize=4096)
def _uses_by_line(code: CodeType) -> dict[int, list[Use]]:
    found = collections.defaultdict(list)
    for use in uses_in(code):
        found[use.line or ENTRY].append(use)
    return found


def is_packages(survey: Survey, ref: Ref) -> bool:
    """Whether it is a package's own state, which its first use may fill or set up."""
    if type(ref.value) is FunctionType:
        return libraries.is_packaged(ref.value)
    kind = ref.value if isinstance(ref.value, type) else type(ref.value)
    return survey.is_observed(ref.site) or libraries.is_packaged_class(kind)


def follow_read(survey: Survey, read: Read) -> None:
    """For what a package has been seen to read."""
    owner, name, site = read
    if owner == id(sys.modules):
        holder = survey.guards.fixed(sys.modules, name, site)
        survey.visit(survey.guards.fetch(holder, sys.modules.get(name), name, "{0}.get({1})", name))
    elif owner != ANY_OWNER:
        survey.attributes.observe(owner, name, site)
    elif name == EVERY:
        survey.apply(Ref(None, "", "getattr", site), Verdict.REFLECTS)
    elif name == BY_GETTER:
        survey.idle.survey_all()
    else:
        survey.attributes.name(name, site)


def _follow(survey: Survey, function: Ref, code: CodeType, captured: set[str], use: Use) -> None:
    site = Site(code, use.line or code.co_firstlineno)
    function = function._replace(site=site)
    if use.kind == "global":
        follow_chain(survey, survey.variables.of_module(function, use.name), use.chain, site)
    elif use.kind == "cell" and use.name not in captured:
        _note_attributes(survey, use.chain, site)
    elif use.kind == "cell":
        if (found := survey.variables.of_closure(function, use.name)) is None:
            survey.refuse(function._replace(path=use.name), "has no value yet")
        follow_chain(survey, found, use.chain, site)
    elif use.kind == "probe":
        _probe(survey, survey.variables.of_module(function, use.name), use.chain[0], site)
    elif use.kind == "import":
        _import(survey, function, use)
    elif use.kind == "identity":
        survey.compares_identity = True
    elif use.kind == "equality":
        survey.compares_values = True
    elif use.kind == "text":
        survey.makes_text = True
    elif use.kind == "catch":
        survey.apply(Ref(None, "", "except", site), Verdict.CATCHES)
    elif use.kind == "match":
        survey.apply(function, Verdict.REFLECTS)
    else:
        _note_attributes(survey, [use.name, ABSENT] if use.kind == "store" else [use.name], site)


def _probe(survey: Survey, function: Ref | None, name: str, site: Site) -> None:
    if function is None or function.value not in (getattr, hasattr):
        follow_chain(survey, function, (), site)
        return
    survey.is_new_constant(function)
    survey.apply(function._replace(site=site), Verdict.TESTS_TYPES)
    is_unread = function.value is hasattr and name in known.IMPURE_ATTRIBUTES
    _note_attributes(survey, [ABSENT] if is_unread else [name, ABSENT], site)


def follow_chain(survey: Survey, ref: Ref | None, chain: Iterable[str], site: Site | None) -> None:
    """In `np.linalg.norm` the modules are only passed through: the rest of them is not read."""
    chain = tuple(chain)
    while ref is not None and chain and isinstance(ref.value, ModuleType):
        ref, chain = member(survey, ref._replace(site=site), chain[0]), chain[1:]
    if ref is not None and id(ref.value) in LOOKUPS and survey.is_observed(site):
        survey.is_new_constant(ref)
        is_unkeyed = survey.coverage is not None and site not in survey.coverage.keyed_lookups
        if ref.value is sys.modules and is_unkeyed:
            survey.refuse(ref._replace(site=site), "leads to every module")
    elif ref is not None:
        survey.visit(ref._replace(site=site, is_loose=True))
    _note_attributes(survey, chain, site)


def _note_attributes(survey: Survey, names: Iterable[str], site: Site | None) -> None:
    is_observed = survey.is_observed(site)
    for name in names:
        survey.names.setdefault(name, site)
        if not is_observed:
            survey.attributes.name(name, site)
        if name in known.IMPURE_ATTRIBUTES:
            survey.apply(Ref(None, "", "." + name, site), Verdict.IMPURE)
        elif name in known.REFLECTING_ATTRIBUTES and not is_observed:
            survey.apply(Ref(None, "", "." + name, site), Verdict.REFLECTS)
        elif name in ("index", "count", "remove"):
            survey.compares_values = True
        elif name == "__class__":
            survey.apply(Ref(None, "", "." + name, site), Verdict.TESTS_TYPES)


def member(survey: Survey, module: Ref, name: str) -> Ref | None:
    """An attribute of a module."""
    survey.modules.add(id(module.value))
    survey.variables.fix(module)
    namespace, path = vars(module.value), f"{module.path}.{name}"
    if name not in namespace and "__getattr__" in namespace:
        if libraries.is_read(module.value.__name__):
            follow_chain(survey, member(survey, module, "__getattr__"), (), module.site)
        elif (value := getattr(module.value, name, None)) is not None:  # imports a submodule
            return survey.guards.fixed(value, path, module.site)
    return survey.variables.entry(namespace, name, path, module.site)


def _import(survey: Survey, function: Ref, use: Use) -> None:
    """Only a listed library is loaded here, since the line may never run."""
    survey.is_plain = False
    guards, site = survey.guards, function.site
    try:
        name = importlib.util.resolve_name(use.name, function.value.__globals__.get("__package__"))
        if libraries.may_import(name):
            importlib.import_module(name)
    except (ImportError, ValueError):
        return
    for part in {name} if use.chain else {name, name.partition(".")[0]}:
        if (module := sys.modules.get(part)) is None:
            continue
        ref = guards.fetch(guards.fixed(sys.modules, part, site), module, part, "{0}[{1}]", part)
        for attribute in use.chain:
            follow_chain(survey, member(survey, ref, attribute), (), site)
        if not use.chain or not isinstance(module, ModuleType):  # an object may stand for one
            survey.visit(ref)
