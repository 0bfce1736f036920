"""Text for a stream that cannot encode it, such as a Windows pipe in cp1252, or a service's log in ASCII."""

import codecs
import io
import sys

_HANDLER = "linbayes.stand_in"
_STAND_INS = {
    "²": "^2",
    "³": "^3",
    "±": "+/-",
    "×": "x",
    "·": "*",
    "−": "-",
    "≈": "~",
    "≤": "<=",
    "≥": ">=",
    "∞": "inf",
    "→": "->",
    "…": "...",
    "–": "-",
    "—": "--",
    "‘": "'",
    "’": "'",
    "“": '"',
    "”": '"',
    "•": "*",
    "─": "-",
    "━": "-",
    "│": "|",
}


def encodable(text: str) -> str:
    """The text in the characters that standard output has, so that printing it cannot fail."""
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _HANDLER).decode(encoding)


def use_stand_ins() -> None:
    """Have standard output and standard error do the same for all that is written to them."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    """Signs become their usual ASCII. Letters are escaped, so that two names never print as one."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    return _STAND_INS.get(character, ascii(character)[1:-1]), error.start + 1


codecs.register_error(_HANDLER, _stand_in)
