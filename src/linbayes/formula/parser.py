"""Parse the right-hand side of a formula to plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from linbayes.core.errors import InputTypeError
from linbayes.formula.algebra import Offset, Terms
from linbayes.formula.evaluation import columns_of
from linbayes.formula.expansion import Expansion
from linbayes.formula.factors import Factors, plain_factor
from linbayes.formula.mistakes import MOST_CHARACTERS, Mistake, PastLimit, clipped, pointing_into
from linbayes.formula.names import Names
from linbayes.formula.syntax import read_syntax
from linbayes.formula.tokens import as_written, tokenize
from linbayes.formula.tree import Column, Expression, Factor, Formula, Group, Product, Smooth, label_of


def parse(text: str, columns: Sequence[str], dot: Sequence[str] | None = None) -> Formula:
    """Parse a formula in the notation of R, lme4 and mgcv. None of it is run as code.

    Parameters
    ----------
    text : str
        The right-hand side, which may begin with ``~``.
    columns : sequence of str
        The names that may be used. A name with no exact match stands for the one column that differs from it
        only in letter case or stray spaces.
    dot : sequence of str, optional
        The columns that ``.`` stands for, less those used in offsets, groups, texts and smooths. By default, all.

    Returns
    -------
    Formula

    Raises
    ------
    InputError
        For a mistake. The message points at its place.
    LimitError
        Past 100,000 characters, a nesting depth of 50, or 20,000 terms.
    """
    if not isinstance(text, str):
        raise InputTypeError(f'A formula must be a string, such as "a + b"; got {type(text).__name__}.')
    with pointing_into(text):
        if len(text) > MOST_CHARACTERS:
            message = f"The formula has more than {MOST_CHARACTERS:,} characters. A dot stands for every column."
            raise PastLimit(message, MOST_CHARACTERS)
        syntax = read_syntax(tokenize(text))
        factors = Factors(Names(columns))
        expansion = Expansion(factors, dot=())
        terms = expansion.terms(syntax)
        if expansion.dot_place is not None:  # what the dot leaves out is known only after a first walk
            used = {name for expression in _special_expressions(terms) for name in columns_of(expression)}
            offered = dict.fromkeys(columns if dot is None else dot)
            expansion = Expansion(factors, [name for name in offered if name not in used])
            terms = expansion.terms(syntax)
        return _formula(terms, expansion, factors)


def _special_expressions(terms: Terms) -> Iterator[Expression]:
    for term, _ in terms.specials.values():
        match term:
            case Smooth():
                yield from (factor.expression for factor in term.factors)
            case Group():
                yield from (factor.expression for factor in term.by)
            case Offset():
                yield term.expression
            case Column():
                yield term


def _formula(terms: Terms, expansion: Expansion, factors: Factors) -> Formula:
    fixed = _with_categories(expansion.products(terms.products), expansion.places)
    _check_labels(fixed, expansion.places)
    specials = [special.term for special in terms.specials.values()]
    return Formula(
        has_intercept=terms.intercept is not False,
        fixed=tuple(map(factors.with_references, fixed)),
        smooths=tuple(_finished_smooth(term, factors) for term in specials if isinstance(term, Smooth)),
        groups=tuple(_finished_group(*special, factors) for special in _groups_in(terms)),
        texts=tuple(term for term in specials if isinstance(term, Column)),
        offsets=tuple(term.expression for term in specials if isinstance(term, Offset)),
        named=factors.names.named,
        has_dot=expansion.dot_place is not None,
    )


def _groups_in(terms: Terms) -> list[tuple[Group, int]]:
    return [(term, place) for term, place in terms.specials.values() if isinstance(term, Group)]


def _finished_smooth(smooth: Smooth, factors: Factors) -> Smooth:
    return smooth if smooth.by is None else replace(smooth, by=factors.with_references((smooth.by,))[0])


def _finished_group(group: Group, place: int, factors: Factors) -> Group:
    places = {factor: place for product in group.effects for factor in product}
    effects = _with_categories(group.effects, places)
    _check_labels(effects, places)
    return Group(tuple(map(factors.with_references, effects)), factors.with_references(group.by))


def _with_categories(products: Sequence[Product], places: dict[Factor, int]) -> list[Product]:
    """Where C(g) is a factor, the dot's g is that category too, and a written g is a mistake."""
    present = dict.fromkeys(factor for product in products for factor in product)
    categories = {plain_factor(factor.label): factor for factor in present if factor.is_category}
    for plain, category in categories.items():
        if plain in present and plain in places:
            name = clipped(as_written(plain.label))
            message = f"Expected either {name} or C({name}), not both. Write C({name}) in each place."
            raise Mistake(message, max(places[plain], places[category]))
    if not categories:
        return list(products)
    distinct: dict[frozenset[Factor], Product] = {}
    for written in products:
        product = tuple(dict.fromkeys(categories.get(factor, factor) for factor in written))
        distinct.setdefault(frozenset(product), product)
    return sorted(distinct.values(), key=len)


def _check_labels(products: Sequence[Product], places: dict[Factor, int]) -> None:
    """Labels name coefficients, so a column called `log(x)` or `a:b` cannot stand beside that term."""
    labels = set()
    for product in products:
        label = label_of(product)
        if label in labels:
            message = f"Two different terms are both called {clipped(label)!r}. Rename the column, or leave one out."
            raise Mistake(message, max(places.get(factor, 0) for factor in product))
        labels.add(label)
