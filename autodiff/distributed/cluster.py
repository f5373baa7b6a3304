"""The client's side: where the shards are, and the tasks of one call."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..core import trees
from ..core.errors import ArgumentError, AutodiffError
from ..core.tracer import detached, is_differentiated, released
from ..transforms.arguments import snapshot
from ..transforms.primitives import primitive
from . import worker

Future = Any
_FAN_IN = 8  # how many partial sums one task, or the client, adds
_DASKS_LINE = re.compile(r"-packages[/\\](dask|distributed)[/\\]")


def _plain(shard: Any, is_lent: bool) -> Any:
    """Dask sends a shard later, when a generator may have read the next one into its memory."""
    if any(map(is_differentiated, trees.flatten(shard)[0])):
        raise ArgumentError(
            "A shard holds a traced value, but sum_over differentiates only by its parameters.",
            "put the value among the parameters, or pass ad.stop_gradient(shard).",
        )
    shard = snapshot(shard, lambda x: released(x, "array"))
    return snapshot(shard, detached) if is_lent else shard


class Cluster:
    def __init__(self, loss: Callable[..., Any], shards: Iterable[Any], client: Any) -> None:
        import dask
        import distributed

        if dask.is_dask_collection(shards):
            raise ArgumentError(
                "shards is one Dask collection, not a list of its parts.",
                "pass x.to_delayed().ravel() for an array, and frame.to_delayed() for a frame.",
            )
        if not isinstance(client, distributed.Client):
            raise ArgumentError(
                f"sum_over needs a Dask client, but got {type(client).__name__}.",
                "pass distributed.Client(cluster).",
            )
        self._loss, self._client = loss, client
        self._sent: tuple[bytes, Future] = (b"", None)
        self._shards = [
            shard
            if isinstance(shard, distributed.Future)
            else client.compute(
                dask.delayed(worker.hold)(_plain(shard, isinstance(shards, Iterator)))
            )
            for shard in shards
        ]
        if not self._shards:
            raise ArgumentError("sum_over got no shards.", "pass at least one.")
        distributed.wait(self._shards)

    def total(self, order: int, arguments: Any) -> Any:
        """The sum over the shards, as one op, so that it gets plain arrays under any transform."""
        leaves, structure = trees.opened(arguments)
        nesting: trees.Structure = None

        @primitive("SumOnWorkers")
        def flat_total(*arrays: Any) -> list[Any]:
            nonlocal nesting
            found, nesting = trees.opened(self._gather(order, structure.unflatten(arrays)))
            return found

        found = flat_total(*leaves)
        return nesting.unflatten(found)

    def _gather(self, order: int, arguments: Any) -> Any:
        import cloudpickle

        submit = functools.partial(self._client.submit, pure=False)
        # Pickled anew each time, since a value that the loss captures may have changed.
        loss = cloudpickle.dumps((self._loss, worker.overridden_ops()))
        if loss != self._sent[0]:
            self._sent = (loss, submit(bytes, loss))
        given = submit(bytes, cloudpickle.dumps(arguments))
        task = functools.partial(submit, worker.partial_sum, self._sent[1], order, given)
        parts = [
            task(*shards, workers=[address], allow_other_workers=True)  # the worker may die
            for address, shards in self._assignments()
        ]
        while len(parts) > _FAN_IN:
            parts = [
                submit(worker.add, parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        try:
            return worker.add(self._client.gather(parts))
        except AutodiffError as error:
            if not _DASKS_LINE.search(error.line):
                raise
            # Outside the loss, a worker has no line of the user's to name.
            raise type(error)(error.problem, error.fix) from None

    def _assignments(self) -> list[tuple[str, list[Future]]]:
        """One task per worker thread, so that Dask has no queued task to steal along with data.

        A shard stays with a worker that holds it, unless that worker has more than its share.
        """
        while not (threads := self._client.nthreads()):
            self._client.wait_for_workers(1)
        holders = self._client.who_has(self._shards)
        per_thread = math.ceil(len(self._shards) / sum(threads.values()))
        given: dict[str, list[Future]] = {address: [] for address in sorted(threads)}
        load = lambda address: len(given[address]) / threads[address]
        homeless: list[Future] = []
        for shard in self._shards:
            homes = [w for w in holders.get(shard.key, ()) if w in given and load(w) < per_thread]
            (given[min(homes)] if homes else homeless).append(shard)
        for shard in homeless:
            given[min(given, key=load)].append(shard)
        return [
            (address, shards[i :: threads[address]])
            for address, shards in given.items()
            for i in range(min(threads[address], len(shards)))
        ]
