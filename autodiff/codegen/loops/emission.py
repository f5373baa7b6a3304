"""Blocks of steps in LLVM's text form, for its optimiser to keep in registers and vectorise."""

import collections
import ctypes
from collections.abc import Sequence

import numpy as np

from ...cpython.offsets import ARRAY_DATA, LIST_ITEMS
from .instructions import TYPES, Instructions, Register
from .steps import BOOL, INT, Buffer, ScalarStep, StepBlock, total_of, walk

DONE, FAILED, FULL, INTERRUPTED = range(4)
ON_STACK = 64  # a buffer with no more entries needs no memory from the caller
_STEPS_PER_POLL = 4_000_000
_LONG_ROW = 2**12  # steps. A loop over an array whose turn is that long looks for signals too
_LIKELY = '!0 = !{!"branch_weights", i32 2000, i32 1}'

# Python's lock is released while a routine runs, and is taken back to look for signals.
PREAMBLE = """
declare ptr @PyEval_SaveThread() nounwind
declare void @PyEval_RestoreThread(ptr) nounwind
declare i32 @PyErr_CheckSignals() nounwind
define internal i32 @poll(ptr %thread) noinline cold nounwind {
  call void @PyEval_RestoreThread(ptr %thread)
  %signalled = call i32 @PyErr_CheckSignals()
  %same = call ptr @PyEval_SaveThread()
  ret i32 %signalled
}
"""


class RoutineSource(Instructions):
    """`i32 main(list)`. The list has the stack's height and capacity, the stack, and the buffers.

    The stack must have room for `margin` numbers past its end, since only a turn looks at that.
    """

    def __init__(self, body: StepBlock, given: Sequence[Buffer]) -> None:
        super().__init__()
        used = dict.fromkeys(x.attr for x in walk(body) if x.kind in ("load", "store"))
        others = [x for x in used if x not in given]
        self.scratch = [x for x in others if x.size > ON_STACK]
        self.margin = 2 * total_of(body, "push", counts_turns=False)
        self._values: dict[ScalarStep, Register] = {}
        self._pointers = {x: f"%b{i}" for i, x in enumerate([*given, *self.scratch])}
        parameters = ["%bottom", *self._pointers.values()]
        for x in (x for x in others if x.size <= ON_STACK):
            memory = f"alloca [{x.size} x {_in_memory(x.dtype)}]"
            self._pointers[x] = self.assign(memory, INT).name
        self.lines += ["%second = getelementptr i64, ptr %marks, i64 1"]
        for pointer, mark in ("%base", "%marks"), ("%end", "%second"):
            self.lines.append(
                f"{pointer} = getelementptr i64, ptr %bottom, {self._load(mark, INT)}"
            )
        self.lines += ["%top = alloca ptr", "store ptr %base, ptr %top", "%fuel = alloca i64"]
        self.lines.append(f"store i64 {_STEPS_PER_POLL}, ptr %fuel")
        self._block(body)
        self.source = "\n".join([PREAMBLE, *self._declarations, self._source(parameters), _LIKELY])

    def _source(self, parameters: Sequence[str]) -> str:
        own = ", ".join(f"ptr noalias {x}" for x in parameters)
        lines = [f"define internal i32 @main_body(ptr %marks, ptr %thread, {own}) nounwind {{"]
        lines += [*self.lines, "%last = load ptr, ptr %top", "%at = ptrtoint ptr %last to i64"]
        lines += ["%zero = ptrtoint ptr %bottom to i64", "%bytes = sub i64 %at, %zero"]
        lines += ["%height = lshr i64 %bytes, 3", "store i64 %height, ptr %marks"]
        lines += [f"ret i32 {DONE}", f"failed: ret i32 {FAILED}", f"full: ret i32 {FULL}"]
        lines += [f"interrupted: ret i32 {INTERRUPTED}", "}"]
        lines.append("define i32 @main(ptr %list) nounwind {")
        lines += _field("%items", "%list", LIST_ITEMS)
        for i, x in enumerate(["%marks", *parameters]):
            lines += _field(f"%a{i}", "%items", i * ctypes.sizeof(ctypes.c_void_p))
            lines += _field(x, f"%a{i}", ARRAY_DATA)
        lines.append("%thread = call ptr @PyEval_SaveThread()")
        passed = ", ".join(f"ptr {x}" for x in ("%marks", "%thread", *parameters))
        lines.append(f"%status = call i32 @main_body({passed}) noinline")
        lines += ["call void @PyEval_RestoreThread(ptr %thread)", "ret i32 %status", "}"]
        return "\n".join(lines)

    def _value(self, step: ScalarStep) -> Register:
        return self.number(step.attr, step.dtype) if step.kind == "number" else self._values[step]

    def _block(self, block: StepBlock) -> None:
        for step in block.steps:
            args = list(map(self._value, step.args))
            match step.kind:
                case "apply":
                    self._values[step] = self.apply(step, args)
                case "load":
                    self._values[step] = self._load(self._address(step.attr, args[0]), step.dtype)
                case "store":
                    self._store(self._address(step.attr, args[0]), args[1])
                case "check":
                    self.require(args[0])
                case "push":
                    self._store(self._move_top(1)[0], args[0])
                case "pop":
                    self._values[step.attr] = self._load(self._move_top(-1)[1], step.dtype)
                case "segment":
                    self._block(step.blocks[0])
                case "branch":
                    self._branch(step, args[0])
                case "loop":
                    self._values[step] = self._loop(step, args[0])

    def _address(self, buffer: Buffer, position: Register) -> str:
        kind, pointer = _in_memory(buffer.dtype), self._pointers[buffer]
        return self.assign(f"getelementptr inbounds {kind}, ptr {pointer}, {position}", INT).name

    def _load(self, pointer: str, dtype: np.dtype) -> Register:
        x = self.assign(f"load {_in_memory(dtype)}, ptr {pointer}", dtype)
        return self.assign(f"icmp ne i8 {x.name}, 0", BOOL) if dtype == BOOL else x

    def _store(self, pointer: str, x: Register) -> None:
        name = self.assign(f"zext {x} to i8", INT).name if x.dtype == BOOL else x.name
        self.lines.append(f"store {_in_memory(x.dtype)} {name}, ptr {pointer}")

    def _move_top(self, by: int) -> tuple[str, str]:
        old = self.assign("load ptr, ptr %top", INT).name
        new = self.assign(f"getelementptr inbounds i64, ptr {old}, i64 {by}", INT).name
        self.lines.append(f"store ptr {new}, ptr %top")
        return old, new

    def _branch(self, step: ScalarStep, test: Register) -> None:
        *labels, end = (self.fresh() for _ in range(3))
        self.lines.append(f"br {test}, label %{labels[0]}, label %{labels[1]}")
        for label, block in zip(labels, step.blocks):
            self.lines.append(f"{label}:")
            self._block(block)
            self.lines.append(f"br label %{end}")
        self.lines.append(f"{end}:")

    def _loop(self, step: ScalarStep, count: Register) -> Register:
        (body,), one = step.blocks, self.number(1, INT)
        head, start, end = (self.fresh() for _ in range(3))
        is_brief = _is_brief(step) if step.attr.is_users else total_of(body) <= _LONG_ROW
        if step.attr.is_users and is_brief:
            self._before_turns(body, self.map("maximum", count, one))
        self.lines.insert(0, f"%{head}.made = alloca i64")
        self.lines += [f"store i64 0, ptr %{head}.made", f"br label %{head}", f"{head}:"]
        made = self._load(f"%{head}.made", INT)
        self.lines.append(f"br {self.map('less', made, count)}, label %{start}, label %{end}")
        self.lines.append(f"{start}:")
        after = self.assign(f"add nuw nsw {made}, 1", INT)
        self._store(f"%{head}.made", after)
        assert body.index is not None
        index = self.map("subtract", count, after) if step.attr.descends else made
        if any(x.kind == "loop" and _may_overlap(x.blocks[0]) for x in body.steps):
            # Else LLVM tests for overlap once for all rows, and one such row makes them all slow.
            index = self.assign(f'call i64 asm "", "=r,0"({index}) nounwind memory(none)', INT)
        self._values[body.index] = index
        if not is_brief:
            self._before_turns(body, one)
        self._block(body)
        goes_on = self._value(body.goes_on) if body.goes_on else self.cast(one, BOOL)
        self.lines += [f"br {goes_on}, label %{head}, label %{end}", f"{end}:"]
        return self._load(f"%{head}.made", INT)

    def _before_turns(self, body: StepBlock, count: Register) -> None:
        times = lambda x, n: self.map("multiply", x, self.number(n, INT))
        if pushes := sum(step.kind == "push" for step in walk(body)):
            more = times(self.map("subtract", count, self.number(1, INT)), pushes)
            top = self.assign("load ptr, ptr %top", INT).name
            top = self.assign(f"getelementptr i64, ptr {top}, {more}", INT).name
            self.require(self.assign(f"icmp ule ptr {top}, %end", BOOL), "full")
        cost = times(count, total_of(body, counts_turns=False) + 1)
        self._store("%fuel", fuel := self.map("subtract", self._load("%fuel", INT), cost))
        poll, end = self.fresh(), self.fresh()
        has_more = self.map("greater", fuel, self.number(0, INT))
        self.lines += [f"br {has_more}, label %{end}, label %{poll}, !prof !0", f"{poll}:"]
        self._store("%fuel", self.number(_STEPS_PER_POLL, INT))
        signalled = self.assign("call i32 @poll(ptr %thread)", INT).name
        self.require(self.assign(f"icmp eq i32 {signalled}, 0", BOOL), "interrupted")
        self.lines += [f"br label %{end}", f"{end}:"]


def _is_brief(loop: ScalarStep) -> bool:
    """Whether to look at the stack and for signals once for all its turns."""
    (body,) = loop.blocks
    steps = list(walk(body))
    is_even = not any(x.kind == "loop" or x.kind == "push" and x.home is not body for x in steps)
    return is_even and not body.goes_on and loop.attr.most * (len(steps) + 1) <= _STEPS_PER_POLL


def _may_overlap(body: StepBlock) -> bool:
    """Whether an innermost loop writes to an array that it also uses at another position."""
    if any(x.kind == "loop" for x in walk(body)):
        return False
    uses = {(x.attr, x.args[0]) for x in body.steps if x.kind in ("load", "store")}
    counts = collections.Counter(buffer for buffer, _ in uses if buffer.size > ON_STACK)
    return any(x.kind == "store" and counts[x.attr] > 1 for x in body.steps)


def _field(name: str, holder: str, offset: int) -> list[str]:
    place = f"{name}.at = getelementptr i8, ptr {holder}, i64 {offset}"
    return [place, f"{name} = load ptr, ptr {name}.at"]


def _in_memory(dtype: np.dtype) -> str:
    return "i8" if dtype == BOOL else TYPES[dtype]
