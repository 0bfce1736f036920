"""The few things that differ between NumPy and an array on a device, or that NumPy does slowly."""

from typing import Any

import numpy as np

from linbayes.core.typing import Array

_NUMPY = np.ndarray | np.generic


def on_device(array: Any) -> bool:
    """Whether this is another library's array (CuPy, PyTorch, any of the array API), to be used in place."""
    return not isinstance(array, np.ndarray) and hasattr(array, "__dlpack_device__") and hasattr(array, "device")


def namespace(array: Array) -> Any:
    if isinstance(array, _NUMPY):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def detached(array: Any) -> Any:
    """A PyTorch tensor without its record of gradients, which NumPy refuses and a fit would only lengthen."""
    return array.detach() if on_device(array) and getattr(array, "requires_grad", False) else array


def to_host(array: Any) -> Any:
    if type(array) is np.ndarray or not on_device(array):
        return array
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    if is_cupy_array(array) or is_torch_array(array):
        return np.asarray(to_device(detached(array), "cpu"))
    return np.from_dlpack(array, device="cpu")


def beside(array: Array, like: Array) -> Array:
    """`array` on the device that `like` is on."""
    if isinstance(like, np.ndarray) or not on_device(like):
        return to_host(array)
    return namespace(like).asarray(array if on_device(array) else np.array(array), device=like.device)


def as_float(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def first_greatest(table: Array) -> Array:
    """`table.argmax(axis=0)`, which NumPy would work out one short column at a time."""
    if table.shape[1] < 100 * len(table) or len(table) > 16:
        return table.argmax(axis=0)
    best, position = table[0], np.zeros(table.shape[1], np.uint8)
    for at in range(1, len(table)):
        np.maximum(position, (table[at] > best) * np.uint8(at), out=position)
        best = np.maximum(best, table[at])
    return position.astype(np.intp)
