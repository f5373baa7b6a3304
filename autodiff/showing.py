"""A tape as a table and as a Graphviz picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .core.errors import TapeError
from .core.record import ForwardOperation, Slot
from .core.tape import ReverseTrace
from .core.tracer import Tracer

_TABLE_ENDS = 12  # rows shown at each end of a long table


def table(tape: ReverseTrace) -> str:
    """One row per operation, with the bytes that it keeps alive for the backward pass."""
    records, held = tape.operations, _bytes_held(tape.operations)
    title = (
        f"Tape: {len(tape.watched):,} watched, {len(records):,} operations, {_size(sum(held))} held"
    )
    if not records:
        return title
    shown = list(range(len(records)))
    hidden = shown[_TABLE_ENDS:-_TABLE_ENDS] if len(shown) > 2 * _TABLE_ENDS + 1 else []
    if hidden:
        del shown[_TABLE_ENDS:-_TABLE_ENDS]
    names = _names(tape)
    rows = [("value", "op", "inputs", "output", "holds")]
    for i in shown:
        record = records[i]
        inputs = [names.get(p) or _describe(x) for p, x in zip(record.parents, record.saved)]
        listed = _listed(inputs) if record.parents else "(freed)"
        rows.append((f"%{i}", _printable(record.name), listed, _outputs(record), _size(held[i])))
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [
        "  ".join(
            [*(cell.ljust(n) for cell, n in zip(row[:-1], widths)), row[-1].rjust(widths[-1])]
        )
        for row in rows
    ]
    if hidden:
        common = Counter(_printable(records[i].name) for i in hidden).most_common()
        counts = _listed([f"{n:,} {name}" for name, n in common])
        size = _size(sum(held[i] for i in hidden))
        lines.insert(1 + _TABLE_ENDS, f"... {len(hidden):,} more hold {size}: {counts}")
    return "\n".join([title, *lines])


def drawing(tape: ReverseTrace, limit: int) -> Any:
    """A `graphviz.Digraph` of the last `limit` operations and the watched values that they read."""
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("tape.draw needs the `graphviz` package and Graphviz's `dot`.") from error
    records, held, names = tape.operations, _bytes_held(tape.operations), _names(tape)
    if any(not record.parents for record in records):
        raise TapeError(
            "This tape has answered, and freed the links between its operations.",
            "draw it before asking for a gradient, or use ad.Tape(persistent=True).",
        )
    graph = graphviz.Digraph(
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "Helvetica"},
        edge_attr={"color": "gray35"},
    )

    def node(key: str, color: str, *lines: str) -> None:
        # Graphviz reads backslash escapes and HTML entities in a label.
        plain = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
        graph.node(key, graphviz.nohtml("\\n".join(plain)), fillcolor=color)

    start = max(len(records) - limit, 0)
    keys = {slot: f"op{i}" for i in range(start, len(records)) for slot in records[i].slots if slot}
    read = {parent for record in records[start:] for parent in record.parents}
    for slot in tape.watched:
        if slot in read or not start:
            keys[slot] = names[slot]
            node(names[slot], "lightblue", names[slot], _describe(slot))
    if start:
        node(
            "earlier", "gray90", f"{start:,} earlier operations", f"hold {_size(sum(held[:start]))}"
        )
    for i in range(start, len(records)):
        record = records[i]
        lines = [f"%{i} {_printable(record.name)}", _outputs(record)]
        if held[i]:
            lines.append(f"holds {_size(held[i])}")
        node(f"op{i}", "moccasin" if held[i] else "white", *lines)
        for key in dict.fromkeys(keys.get(p, "earlier") for p in record.parents if p is not None):
            graph.edge(key, f"op{i}")
    return graph


def _names(tape: ReverseTrace) -> dict[Slot | None, str]:
    names: dict[Slot | None, str] = {slot: f"in{i}" for i, slot in enumerate(tape.watched)}
    for i, record in enumerate(tape.operations):
        for port, slot in enumerate(record.slots):
            if slot is not None:
                names[slot] = f"%{i}" if len(record.slots) == 1 else f"%{i}.{port}"
    return names


def _bytes_held(records: Sequence[ForwardOperation]) -> list[int]:
    """Memory that several operations share counts for the first of them."""
    seen: dict[int, Any] = {}
    held = []
    for record in records:
        new = {id(x): x for x in _owners(record) if id(x) not in seen}
        seen.update(new)
        held.append(sum(x.nbytes for x in new.values()))
    return held


def _owners(record: ForwardOperation) -> Iterator[Any]:
    results = record.result if type(record.result) is tuple else [record.result]
    for x in (*record.saved, *results):
        while isinstance(x, Tracer):
            x = x.held
        if hasattr(x, "nbytes"):
            yield x.base if hasattr(x.base, "nbytes") else x


def _outputs(record: ForwardOperation) -> str:
    return _listed([_describe(slot) for slot in record.slots if slot is not None])


def _describe(x: Any) -> str:
    if hasattr(x, "shape"):
        return f"{x.dtype}[{','.join(map(str, x.shape))}]"
    return f"{x:g}" if isinstance(x, float | int | complex) else type(x).__name__


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items if len(items) <= 4 else [*items[:3], f"and {len(items) - 3:,} more"])


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5 or unit == "GB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"
