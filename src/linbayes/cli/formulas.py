"""`--formula`, which may name the target too."""

from collections.abc import Sequence

from linbayes.core.errors import InputError, listed
from linbayes.data.schema import spelling
from linbayes.formula.mistakes import pointing_into
from linbayes.formula.syntax import is_name
from linbayes.formula.tokens import tokenize


def target_and_terms(target: str | None, formulas: Sequence[str]) -> tuple[str, list[str]]:
    """The target, from `--target` or from before a ~, and each formula's right-hand side."""
    sides = list(map(_sides, formulas))
    named = [name for name in [target, *(left for left, _ in sides)] if name is not None]
    if not named:
        raise InputError('Name the column to predict, with --target COLUMN or --formula "COLUMN ~ terms".')
    if len(set(map(spelling, named))) > 1:
        raise InputError(f"There can be one target, and these are named: {listed(list(dict.fromkeys(named)))}.")
    return named[0], [right for _, right in sides]


def _sides(text: str) -> tuple[str | None, str]:
    with pointing_into(text):
        tokens = tokenize(text)
    at = next((at for at, token in enumerate(tokens) if (token.kind, token.text) == ("sign", "~")), None)
    if at is None:
        return None, text
    tilde = tokens[at].place
    if at > 1 or (at == 1 and not is_name(tokens[0])):
        raise InputError(
            f"Only the target's name can stand before ~; got {text[:tilde].strip()!r}. "
            "Make a column of it, and put a name with spaces or signs in backticks."
        )
    return tokens[0].text if at else None, text[tilde + 1 :].strip()
