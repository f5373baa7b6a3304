"""Guards on pandas: its objects, its options, and what a user has added to its classes."""

import copy
import functools
import sys
import types
from typing import Any

from ...core.snapshots import same_bits
from .descriptions import is_table, own_attributes, taken_apart
from .guards import Ref
from .instances import read_attribute
from .known import Verdict
from .libraries import is_read
from .survey import Survey


def guard_pandas(survey: Survey, ref: Ref) -> None:
    survey.apply(ref, Verdict.WATCHED)
    survey.libraries.setdefault("pandas", ref)
    survey.guards.same_type(ref)
    survey.guards.require(ref, "{1}({0})", _TableState(ref.value).matches)
    if is_table(ref.value):
        names = own_attributes(ref.value)
        survey.attributes.expose(ref.value, names, functools.partial(read_attribute, survey, ref))


def guard_options(survey: Survey, user: Ref) -> None:
    options = sys.modules["pandas._config.config"]._global_config
    ref = survey.guards.fixed(options, "pandas.options", user.site)
    survey.guards.require(ref, "{0} == {1}", copy.deepcopy(options))


def refuse_added_methods(survey: Survey, user: Ref) -> None:
    pandas = sys.modules["pandas"]
    for cls in (pandas.DataFrame, pandas.Series, pandas.Index):
        for name in vars(cls).keys() & survey.names.keys():
            member = vars(cls)[name]
            code = getattr(member, "_accessor", getattr(member, "fget", member))
            if isinstance(code, type | types.FunctionType) and is_read(str(code.__module__)):
                site = survey.names[name] or user.site
                ref = Ref(member, "", f"{cls.__name__}.{name}", site)
                survey.refuse(ref, "has been added to pandas, so that its code is not followed")


class _TableState:
    def __init__(self, x: Any) -> None:
        arrays, self._rest = taken_apart(x)
        self._arrays = [array.copy() for array in arrays]

    def matches(self, x: Any) -> bool:
        arrays, rest = taken_apart(x)
        return rest == self._rest and all(map(same_bits, arrays, self._arrays))
