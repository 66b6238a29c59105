"""An outline of a kernel's loops, from which a call estimates how often they iterate."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gc_backend.writer.operators import AssignmentOp, BinaryOp

_RAW_WRITE = re.compile(r"(\w+)\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*(\w+)")
_RAW_EXIT = re.compile(r"\b(break|return)\b")
_LITERAL = re.compile(r"\(?(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)u?\)?")
#: lavapipe unrolls a loop along a tile of this extent unasked, unless it holds a longer one.
_MAX_DRIVER_UNROLLED = 32

#: The numbers that GLSL variables are known to hold.
Values = Mapping[str, float | None]


class Loop(NamedTuple):
    """The head of an `op_for_loop`, with its scalars as GLSL."""

    var: str
    cond_op: BinaryOp
    limit: str
    update_var: str
    update_op: AssignmentOp
    amount: str

    def trips(self, values: Values) -> int:
        """How often it runs if only its head moves its scalars; once if that is not known."""
        start, limit, step = (_value(each, values) for each in (self.var, self.limit, self.amount))
        if start is None or limit is None or step is None or not math.isfinite(limit - start):
            return 1
        step *= (self.update_var == self.var) - (self.update_var == self.limit)
        step *= 1 if self.update_op is AssignmentOp.INCREMENT else -1
        name = self.cond_op.name
        nears = {"LESS": step > 0, "GREATER": step < 0, "NOT": abs(step) > 0}
        if not nears.get(name.split("_")[0]):
            return 1
        steps = (limit - start) / step
        is_inclusive = self.cond_op in (BinaryOp.LESS_EQUAL, BinaryOp.GREATER_EQUAL)
        return max(math.floor(steps) + 1 if is_inclusive else math.ceil(steps), 0)


@dataclass(eq=False)
class Outline:
    """What a block does that bears on its loops."""

    loop: Loop | None = None
    #: In order: inner blocks, and variables with the GLSL that they are set to ("" if computed).
    steps: list["Outline | tuple[str, str]"] = field(default_factory=list)
    #: Whether it may be left early.
    exits: bool = False

    def note_raw_code(self, text: str) -> None:
        """Record the assignments and exits in GLSL statements."""
        self.steps += [(before or after, "") for before, after in _RAW_WRITE.findall(text)]
        self.exits |= bool(_RAW_EXIT.search(text))

    def note_tile_loops(self, height: int, width: int) -> None:
        """Record the loops over the rows and columns of a tile that the writer does not unroll."""
        inner: list[Outline | tuple[str, str]] = []
        for index, extent in (("c", width), ("r", height)):
            if extent > (1 if inner else _MAX_DRIVER_UNROLLED):
                loop = Loop(index, BinaryOp.LESS, str(extent), index, AssignmentOp.INCREMENT, "1")
                inner = [(index, "0"), Outline(loop, inner)]
        self.steps += inner

    def iterations(self, known: Values) -> int:
        """The iterations in one run of the block. All its branches are taken to run."""
        values, total = dict(known), 0
        for step in self.steps:
            if not isinstance(step, Outline):
                variable, source = step
                values[variable] = _value(source, values)
                continue
            changed = dict.fromkeys(step._written())
            if (loop := step.loop) is None:
                total += step.iterations(values)
            else:
                is_steady = changed.keys().isdisjoint([loop.var, loop.limit, loop.amount])
                trips = loop.trips(values) if is_steady and not step.exits else 1
                changed[loop.update_var] = None
                total += trips * (step.iterations(values | changed) + 1) + step._loops()
            values |= changed
        return total

    def _loops(self) -> int:
        """The loops here and within. Leaving this one costs an iteration of each."""
        inner = [step._loops() for step in self.steps if isinstance(step, Outline)]
        return (self.loop is not None) + sum(inner)

    def _written(self) -> set[str]:
        written = set()
        for step in self.steps:
            if isinstance(step, Outline):
                written |= step._written() | ({step.loop.update_var} if step.loop else set())
            else:
                written.add(step[0])
        return written


def _value(code: str, values: Values) -> float | None:
    literal = _LITERAL.fullmatch(code)
    return float(literal[1]) if literal else values.get(code)
