"""The one descent loop. A solver is a direction paired with a step rule."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from linbayes.core.typing import Array

Local = Any  # what the objective knows at a point: a Quadratic, or anything with its `value` and `gradient`
Objective = Callable[[Array], Local]
Direction = Callable[[Array, Local], Array]
StepRule = Callable[[Objective, Array, Local, Array], tuple[Array, Local] | str]  # text says why it failed
StopRule = Callable[[Array, Local, Array], str | None]  # text says why this is the minimum


class Iterate(NamedTuple):
    x: Array
    value: float


@dataclass(frozen=True)
class Minimum:
    """Where a descent stopped, and why. `trace` runs from the start to `x`."""

    x: Array
    value: float
    converged: bool
    message: str
    trace: list[Iterate] = field(repr=False)
    local: Local = field(repr=False)


def extended(found: Minimum, x: Array, there: Local) -> Minimum:
    """The same descent, one step longer."""
    return replace(found, x=x, value=there.value, trace=[*found.trace, Iterate(x, there.value)], local=there)


def descend(
    objective: Objective,
    start: Array,
    direction: Direction,
    step: StepRule,
    stop: StopRule,
    max_iterations: int,
    keep_trace: bool = True,
) -> Minimum:
    x, here = start, objective(start)
    trace: list[Iterate] = []
    for remaining in range(max_iterations, -1, -1):
        if keep_trace:
            trace.append(Iterate(x, here.value))
        heading = direction(x, here)
        if reason := stop(x, here, heading):
            return Minimum(x, here.value, True, reason, trace, here)
        moved = step(objective, x, here, heading) if remaining else f"{max_iterations} iterations were too few"
        if isinstance(moved, str):
            break
        x, here = moved
    return Minimum(x, here.value, False, str(moved), trace, here)
