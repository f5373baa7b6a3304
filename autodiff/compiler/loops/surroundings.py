"""All that a call can reach, to be put back if a traced run has changed it."""

from typing import Any

import numpy as np

from ...core.labelled import tracers_in
from ..purity.descriptions import is_pandas
from ..purity.known import Verdict
from ..purity.libraries import Ambient
from ..purity.survey import Survey
from .snapshots import Snapshot, unfollowed


class Surroundings:
    def __init__(self, survey: Survey, *roots: Any) -> None:
        self._ambient = Ambient() if Verdict.WATCHED in survey.verdicts else None
        shared = self._ambient and np.random.mtrand._rand  # type: ignore[attr-defined]
        self.objects = Snapshot([*roots, shared], is_strict=False)
        self.vouched = {id(x) for _, x in self.objects.unknown}
        self._tables = []
        for x in {id(x): x for _, x in self.objects.unknown if id(x) in survey.seen}.values():
            if not is_pandas(x) or not hasattr(x, "equals"):
                raise unfollowed(x)
            self._tables.append((x, x.copy(deep=True)))

    def _changed_tables(self) -> list[tuple[Any, Any]]:
        return [(x, copy) for x, copy in self._tables if tracers_in(x) or not x.equals(copy)]

    def have_changed(self) -> bool:
        has_drawn = self._ambient is not None and self._ambient.has_changed()
        return has_drawn or self.objects.has_changed() or bool(self._changed_tables())

    def restore(self) -> None:
        self.objects.restore()
        for x, copy in self._changed_tables():
            x.__init__(copy.copy(deep=True))
