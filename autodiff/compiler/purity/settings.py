"""Guards on the settings of libraries, which no code names, and on their way to the clock."""

import re
import sys

import numpy as np

from . import known, tables
from .survey import Survey

_DATES = re.compile("datetime64|<?M8")


def guard_settings(survey: Survey) -> None:
    """For a survey that has reached everything."""
    if survey.makes_text or id(str) in survey.seen or "format" in survey.names:
        ref = survey.guards.fixed(np.get_printoptions, "np.get_printoptions()", None)
        survey.guards.require(ref, "{0}() == {1}", np.get_printoptions())
    _guard_special_errors(survey)
    user = survey.libraries.get("pandas")
    if user is not None:
        tables.guard_options(survey, user)
        tables.refuse_added_methods(survey, user)
    elif id(np.datetime64) in survey.seen or any(map(_DATES.match, survey.strings)):
        user = survey.libraries.get("numpy")
    words = survey.strings.union(survey.names) & known.CLOCK_WORDS
    if user is not None and words:
        survey.refuse(user, f"may read the clock for `{min(words)}`")


def _guard_special_errors(survey: Survey) -> None:
    """Kernels do not report what `scipy.special.errstate` asks for."""
    user, special = survey.libraries.get("scipy"), sys.modules.get("scipy.special")
    if user is None or special is None:
        return
    settings = special.geterr()
    if any(action != "ignore" for kind, action in settings.items() if kind != "memory"):
        survey.refuse(user, "runs where scipy.special.errstate asks for errors")
    ref = survey.guards.fixed(special.geterr, "scipy.special.geterr()", None)
    survey.guards.require(ref, "{0}() == {1}", settings)
