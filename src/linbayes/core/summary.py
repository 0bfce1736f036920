"""Summaries: immutable values with `+`. Threads, batches, files and clusters are all additions."""

from typing import Any


def add(left: Any, right: Any) -> Any:
    """`+`, with None as zero and tuples of summaries added in pairs."""
    if left is None or right is None:
        return right if left is None else left
    if type(left) is tuple:
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right
