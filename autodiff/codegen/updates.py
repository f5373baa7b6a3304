"""Computing an argument's new value in the argument's own memory, where nothing can tell."""

from collections.abc import Sequence

from .kernels import Kernel, Launch
from .layouts import dense
from .values import Value


def in_place(
    steps: Sequence[Launch | Value], outputs: Sequence[Value], updated: Sequence[int]
) -> dict[Value, Value]:
    """For each output that can take it, the input whose new value it is.

    The first outputs belong to the inputs at `updated`. A run may be given up until its last
    call, which verifies the checks, so only later kernels write in place.
    """
    last_reads: dict[int, tuple[Value, Launch | None]] = {}
    writers: dict[Value, Launch] = {}
    for step in steps:
        if isinstance(step, Value):
            writers.clear()
            last_reads.update((x.base.attr, (x, None)) for x in step.args if x.base.kind == "input")
            continue
        for base, _ in step.operands:
            if base.kind == "input":
                last_reads[base.attr] = base, step
        if isinstance(step.kernel, Kernel):
            writers.update((step.operands[x.operand].base, step) for x in step.kernel.stores)
    order = {id(step): i for i, step in enumerate(steps)}
    returned = {x.base.attr for x in outputs if x.base.kind == "input"}
    found: dict[Value, Value] = {}
    for new, position in zip(outputs, updated):
        writer = writers.get(new)
        if writer is None or new.kind != "map" or not new.shape or position in returned:
            continue
        old, reader = last_reads.get(position) or (
            Value("input", (), position, new.shape, new.dtype),
            None,
        )
        is_read_before = reader is None or order[id(reader)] < order[id(writer)]
        if is_read_before or (reader is writer and _reads_entry_by_entry(writer, old)):
            found.setdefault(new, old.base)
    return found


def _reads_entry_by_entry(launch: Launch, x: Value) -> bool:
    """Then each entry is read before it is written, since a kernel's stores come last."""
    code, stores = launch.kernel.code, launch.kernel.stores
    if any(
        step.kind not in ("map", "load", "number") or (step.kind == "load" and step.args)
        for step in code
    ):
        return False
    loads = [
        step for step in code if step.kind == "load" and launch.operands[step.attr[0]].base is x
    ]
    return (
        not any(store.reduction for store in stores)
        and all((step.shape, step.attr[1]) == (x.shape, dense(x.shape).strides) for step in loads)
        and all(code[store.instruction].shape == x.shape for store in stores)
    )
