"""From a file's bytes to blocks of whole lines in UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from linbayes.core.errors import LimitError
from linbayes.io.cells import Origin
from linbayes.io.options import option

LONGEST_LINE = 1 << 26
_LONGEST_QUOTED_CELL = 1 << 20
_NAME_IT = f"name its encoding, as in {option('encoding', 'cp1252')}"


def blocks(file: BinaryIO, size: int, origin: Origin, quoted: bool = False) -> Iterator[bytes]:
    """Blocks of about `size` bytes (-1 for all) that end with a line; if `quoted`, never inside quotes."""
    rest = b""
    for piece in _with_line_feeds(_utf8(file, size, origin)):
        block = rest + piece
        end = len(block) if size < 0 else _last_line_end(block, quoted)
        if len(rest := block[end:]) > LONGEST_LINE:
            raise LimitError(f"{origin.name}: a line is longer than the limit of {LONGEST_LINE >> 20} MB.")
        if end:
            yield block[:end]
    if rest:
        yield rest


def decoded(block: bytes, first_line: int, origin: Origin) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise origin.error(f"this line is not UTF-8. If the file is whole, {_NAME_IT}.", line) from None


def _last_line_end(block: bytes, quoted: bool) -> int:
    end = last = block.rfind(b"\n") + 1
    quotes = block.count(b'"', 0, end) if quoted and b'"' in block else 0
    while quotes % 2:
        if last - end > _LONGEST_QUOTED_CELL:  # so that quote was an inch mark, and opened no cell
            return last
        earlier = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return end if last - end <= _LONGEST_QUOTED_CELL else last


def _with_line_feeds(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Old Macs, and Excel on newer ones, end lines with a carriage return alone."""
    mac = None
    for piece in pieces:
        if mac is None:
            piece = piece.removeprefix(codecs.BOM_UTF8)
            if line_end := re.search(rb"\n|\r+[^\r]|\r+\Z", piece):
                mac = b"\n" not in line_end[0]
        yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if mac else piece


def _utf8(file: BinaryIO, size: int, origin: Origin) -> Iterator[bytes]:
    """Until a block holds more than ASCII, there is no encoding to know."""
    encoding, decoder = origin.options.encoding, None
    try:
        while piece := file.read(size):
            if size > 0:
                piece += file.readline(size)
            if encoding is None and not _is_ascii(piece):
                encoding = _encoding(piece, origin)
            if decoder is None and encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(piece).encode() if decoder else piece
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        raise origin.error(f"the text is not all {encoding}. If the file is whole, {_NAME_IT}.") from None


def _is_ascii(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data[:2]  # UTF-16 has a zero in its first character


def _encoding(data: bytes, origin: Origin) -> str:
    import chardet

    sample = b"".join(islice((line for line in io.BytesIO(data) if not _is_ascii(line)), 500))
    guess = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    if (encoding := guess["encoding"]) is None:
        raise origin.error(f"this is not a table in a format that can be read. If it is text, {_NAME_IT}.")
    if guess["confidence"] < 0.5:
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}|$", sample.decode(encoding, "replace"))
        origin.warn(f"read as {encoding}. If {word and word[0]!r} is misspelled, {_NAME_IT}.")
    return encoding
