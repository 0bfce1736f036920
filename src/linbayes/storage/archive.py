"""The model file: an uncompressed npz with a JSON manifest, and a SHA-256 of itself as the zip's comment."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numpy.lib import format as npy

from linbayes.core.errors import LimitError, ModelFileError
from linbayes.core.files import replacing
from linbayes.core.typing import Array, FilePath
from linbayes.storage.migration import from_version_2
from linbayes.storage.tree import build_record, flatten, rebuild

Model = TypeVar("Model")

VERSION = 3
MOST_BYTES = 2 << 30
_MANIFEST = "manifest.json"
_DIGEST = 64


def write(path: FilePath, kind: str, content: Any) -> None:
    """Save `content`, which is plain data and records, replacing any file at `path` atomically."""
    arrays: list[Array] = []
    manifest = {"format": "linbayes", "version": VERSION, "kind": kind, "content": flatten(content, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w") as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        archive.comment = bytes(_DIGEST)
    body = buffer.getbuffer()[:-_DIGEST]
    if len(body) + _DIGEST > MOST_BYTES:
        raise LimitError(f"The model needs {len(body):,} bytes; a model file holds {MOST_BYTES:,}.")
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([body, _digest(body)])


def read(path: FilePath, build: Callable[[str, Any], Model]) -> Model:
    """`build(kind, content)` for what `write` saved. Any flaw in the file is a `ModelFileError`."""
    name = os.fspath(path)
    if (size := os.path.getsize(path)) > MOST_BYTES:
        raise ModelFileError(f"{name} has {size:,} bytes; a model file has at most {MOST_BYTES:,}.")
    data = Path(path).read_bytes()
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        manifest = _manifest(archive, name, size)
        if _digest(memoryview(data)[:-_DIGEST]) != data[-_DIGEST:]:
            raise ModelFileError(f"{name} is damaged: its checksum is wrong. Restore it, or fit again.")
        arrays = [_array(archive, f"{index}.npy") for index in range(len(archive.infolist()) - 1)]
        record = build_record if manifest["version"] > 2 else from_version_2
        return build(manifest["kind"], rebuild(manifest["content"], arrays, record))
    except ModelFileError:
        raise
    except Exception as error:  # zipfile, json, NumPy and the records each have their own ways to object
        raise ModelFileError(
            f"{name} is damaged, truncated or not a linbayes model file ({error}). Restore it, or fit again."
        ) from error


def _manifest(archive: zipfile.ZipFile, name: str, size: int) -> dict[str, Any]:
    members = archive.infolist()
    if any(m.compress_type != zipfile.ZIP_STORED for m in members) or sum(m.file_size for m in members) > size:
        raise ValueError("it is compressed, or declares more bytes than it has")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "linbayes" or manifest["version"] < 1:
        raise ValueError("its manifest is another program's")
    if manifest["version"] > VERSION:
        raise ModelFileError(
            f"{name} has format version {manifest['version']}, newer than the {VERSION} that this "
            "release reads. Upgrade linbayes."
        )
    return manifest


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        declared = math.prod(max(length, 1) for length in shape) * max(dtype.itemsize, 1)
        if declared > (MOST_BYTES if 0 in shape else archive.getinfo(name).file_size):
            raise ValueError(f"{name} declares more bytes than it has")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _digest(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
