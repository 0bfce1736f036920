"""Arrange tokens by R's precedence. Terms and arithmetic share this syntax, and differ in its meaning."""

from __future__ import annotations

from dataclasses import dataclass

from linbayes.formula.mistakes import Mistake, check_depth, clipped
from linbayes.formula.tokens import BACKTICK_ADVICE, Token

_PRECEDENCE = {"|": 1, "||": 1, "+": 2, "-": 2, "*": 3, "/": 3, ":": 4}  # then a unary sign, and then ^


@dataclass(frozen=True)
class Chain:
    """Operands joined by operators of one precedence. It is flat, so that a long sum needs no deep recursion."""

    first: Node
    rest: tuple[tuple[Token, Node], ...]
    place: int

    @property
    def operator(self) -> Token:
        return self.rest[0][0]


@dataclass(frozen=True)
class Signed:
    is_negative: bool
    operand: Node
    place: int


@dataclass(frozen=True)
class Power:
    base: Node
    exponent: Node
    place: int


@dataclass(frozen=True)
class Parenthesised:
    inner: Node
    place: int


@dataclass(frozen=True)
class Application:
    """A function and its arguments, each with its keyword if it has one."""

    function: str
    arguments: tuple[tuple[Token | None, Node], ...]
    place: int


Node = Token | Chain | Signed | Power | Parenthesised | Application


def read_syntax(tokens: list[Token]) -> Node:
    """The syntax tree of a right-hand side, which may begin with ~."""
    for token in tokens[1:]:
        if _is_sign(token, "~"):
            message = 'Give the right-hand side alone, as in "a + b", and pass the target as y.'
            raise Mistake(f"Expected nothing before ~. {message}", token.place)
    reader = _Reader(tokens)
    reader.accept("~")
    node = reader.expression(depth=0)
    if reader.next.kind != "end":
        raise reader.unexpected("an operator such as +, or the end of the formula")
    return node


def is_dot(node: Node) -> bool:
    return isinstance(node, Token) and node.kind == "name" and node.text == "."


def is_name(node: Node) -> bool:
    return isinstance(node, Token) and node.kind in ("name", "backticked") and not is_dot(node)


def number_in(node: Node) -> float | None:
    """The value of a literal number with its sign, or None for anything else."""
    match node:
        case Token(kind="number"):
            return float(node.text)
        case Parenthesised():
            return number_in(node.inner)
        case Signed() if (number := number_in(node.operand)) is not None:
            return -number if node.is_negative else number
    return None


def _is_sign(token: Token, sign: str) -> bool:
    return token.kind == "sign" and token.text == sign


class _Reader:
    """Precedence climbing. `depth` counts the parentheses, unary signs and exponents around a place."""

    def __init__(self, tokens: list[Token]) -> None:
        self._unread = tokens[::-1]

    @property
    def next(self) -> Token:
        return self._unread[-1]

    def accept(self, sign: str) -> bool:
        is_there = _is_sign(self.next, sign)
        if is_there:
            self._unread.pop()
        return is_there

    def unexpected(self, expected: str) -> Mistake:
        token = self.next
        found = "the end of the formula" if token.kind == "end" else repr(clipped(token.text))
        advice = f" {BACKTICK_ADVICE}" if token.kind in ("name", "number") else ""
        return Mistake(f"Expected {expected}; got {found}.{advice}", token.place)

    def expression(self, depth: int, above: int = 0) -> Node:
        node = self._operand(depth)
        while (precedence := self._precedence()) > above:
            rest = []
            while self._precedence() == precedence:
                operator = self._unread.pop()
                rest.append((operator, self.expression(depth, above=precedence)))
            node = Chain(node, tuple(rest), node.place)
        return node

    def _precedence(self) -> int:
        return _PRECEDENCE.get(self.next.text, 0) if self.next.kind == "sign" else 0

    def _operand(self, depth: int) -> Node:
        token = self.next
        check_depth(depth, token.place)
        if self.accept("-") or self.accept("+"):
            return Signed(token.text == "-", self._operand(depth + 1), token.place)
        base = self._atom(depth)
        if self.accept("^"):
            return Power(base, self._operand(depth + 1), base.place)
        return base

    def _atom(self, depth: int) -> Node:
        token = self.next
        if self.accept("("):
            inner = self.expression(depth + 1)
            if not self.accept(")"):
                raise self.unexpected("an operator or a closing parenthesis")
            return Parenthesised(inner, token.place)
        if token.kind in ("sign", "end"):
            raise self.unexpected("a column's name, a number or an opening parenthesis")
        self._unread.pop()
        if token.kind == "name" and self.accept("("):
            return Application(token.text, self._arguments(depth + 1), token.place)
        return token

    def _arguments(self, depth: int) -> tuple[tuple[Token | None, Node], ...]:
        arguments: list[tuple[Token | None, Node]] = []
        while not self.accept(")"):
            if arguments and not self.accept(","):
                raise self.unexpected("an operator, a comma or a closing parenthesis")
            keyword = None
            if self.next.kind == "name" and _is_sign(self._unread[-2], "="):
                keyword = self._unread.pop()
                self.accept("=")
            arguments.append((keyword, self.expression(depth)))
        return tuple(arguments)
