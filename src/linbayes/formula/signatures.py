"""The functions of the grammar, and the arguments that each takes."""

from typing import NamedTuple

from linbayes.formula.mistakes import Mistake, clipped
from linbayes.formula.names import nearest
from linbayes.formula.syntax import Application, Node, number_in


class _Signature(NamedTuple):
    example: str
    positional: tuple[str, ...] = ("x",)
    keywords: tuple[str, ...] = ()


_SIGNATURES = {
    "log": _Signature("log(x)"),
    "log1p": _Signature("log1p(x)"),
    "sqrt": _Signature("sqrt(x)"),
    "I": _Signature("I(x^2 / z)"),
    "poly": _Signature("poly(x, 2)", ("x", "degree"), ("degree",)),
    "C": _Signature('C(x, reference="b")', keywords=("reference",)),
    "factor": _Signature('factor(x, reference="b")', keywords=("reference",)),
    "s": _Signature("s(x, k=20) or s(x, z)", ("x", "z"), ("k", "by", "period")),
    "text": _Signature("text(column)"),
    "offset": _Signature("offset(log(x))"),
}
_OTHER_SMOOTHS = ("te", "ti", "t2", "bs", "ns", "cr", "cc")
_SMOOTH_ADVICE = "Smooths are written s(x), s(x, k=20), s(x, period=24) for a cycle, or s(x, z) for two columns."


def arguments_of(call: Application) -> dict[str, Node]:
    """The arguments by name. The first is "x", and is always there."""
    check_function(call)
    signature = _SIGNATURES[call.function]
    unfilled = list(signature.positional)
    arguments: dict[str, Node] = {}
    for keyword, node in call.arguments:
        place = node.place if keyword is None else keyword.place
        if keyword is not None:
            name = keyword.text
            _check_keyword(call.function, name, place)
        elif unfilled:
            name = unfilled.pop(0)
        else:
            raise Mistake(f"{call.function}() has too many arguments. Expected the form {signature.example}.", place)
        if name in arguments:
            raise Mistake(f"Expected {name} only once in {call.function}().", place)
        arguments[name] = node
    if "x" not in arguments:
        raise Mistake(f"Expected a column in {call.function}(), as in {signature.example}.", call.place)
    return arguments


def check_function(call: Application) -> None:
    if call.function in _SIGNATURES:
        return
    folded = {function.casefold(): function for function in _SIGNATURES}
    if call.function in _OTHER_SMOOTHS:
        advice = _SMOOTH_ADVICE
    else:
        near = nearest(call.function.casefold(), folded)
        advice = f"Expected one of {', '.join(_SIGNATURES)}." + (f" Did you mean {folded[near]}()?" if near else "")
    raise Mistake(f"There is no function {clipped(call.function)}(). {advice}", call.place)


def whole_number(node: Node, name: str, least: int, most: int) -> int:
    number = number_in(node)
    if number is None or not number.is_integer() or not least <= number <= most:
        raise Mistake(f"Expected {name} to be a whole number from {least} to {most:,}.", node.place)
    return int(number)


def _check_keyword(function: str, name: str, place: int) -> None:
    signature = _SIGNATURES[function]
    if name in signature.keywords:
        return
    abbreviated = [keyword for keyword in signature.keywords if keyword.startswith(name)]
    near = abbreviated[0] if abbreviated else nearest(name.casefold(), signature.keywords)
    if function == "s" and name == "bs":
        advice = f"It chooses its own basis. {_SMOOTH_ADVICE}"
    elif near:
        advice = f"Did you mean {near}=?"
    elif signature.keywords:
        advice = f"Expected {' or '.join(f'{keyword}=' for keyword in signature.keywords)}."
    else:
        advice = f"Expected the form {signature.example}."
    raise Mistake(f"{function}() has no argument {clipped(name)}=. {advice}", place)
