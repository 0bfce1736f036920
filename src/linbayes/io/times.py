"""Times of day and durations as people write them: 08:15, 9:05 AM, 30:00:00, 1 days 06:00:00, PT1H30M."""

import re

import polars as pl

from linbayes.io.cells import Cells
from linbayes.io.options import option

_MINUTES = r"(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?)?"
_TIME = (
    r"^(?:(?P<days>-?[0-9]{1,6}) days?,? )?(?P<sign>[+-])?"
    rf"(?P<hour>[0-9]{{1,6}}){_MINUTES} ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_LAP = r"^(?P<sign>[+-])?(?P<minute>[0-9]{1,4}):(?P<second>[0-5][0-9][.,][0-9]+)$"  # only seconds have decimals
_ISO = (
    r"^(?P<sign>[+-])?p(?:(?P<days>[0-9]{1,6})d)?"
    r"(?:t(?:(?P<hour>[0-9]{1,6})h)?(?:(?P<minute>[0-9]{1,9})m)?(?:(?P<second>[0-9]{1,11}(?:\.[0-9]+)?)s)?)?$"
)
_UNITS = {"days": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DAY = 86_400_000_000  # in microseconds

_matches = re.compile(_TIME, re.I).fullmatch
_is_lap = re.compile(_LAP).fullmatch
_is_iso = re.compile(f"(?=.*t[0-9]){_ISO}", re.I).fullmatch  # without the T, P1D is as likely a code


def resembles(cell: str) -> bool:
    found = _matches(cell)
    return bool((found["minute"] or found["half"]) if found else _is_lap(cell) or _is_iso(cell))


def read(cells: pl.Series, batch: Cells) -> pl.Series:
    """Durations, a time of day being the one since midnight; null where a cell is neither."""
    texts = cells.drop_nulls().unique()
    parts = texts.str.to_lowercase().str.extract_groups(_TIME).struct.unnest()
    _refuse_mixed_units(texts, parts, cells, batch)
    days, hour, minute, second = (_number(name).fill_null(0) for name in _UNITS)
    half = pl.col("half")
    hours = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    seconds = 86_400 * days + _sign() * (3600 * hours + 60 * minute + second)
    is_time = pl.col("minute").is_not_null() | half.is_not_null()
    values = parts.select(pl.when(is_time).then(seconds)).to_series()
    for pattern in (_LAP, _ISO) if values.has_nulls() else ():
        values = values.fill_null(_seconds(texts, pattern))
    microseconds = (values * 1e6).round().cast(pl.Int64)
    return cells.replace_strict(texts, microseconds, default=None, return_dtype=pl.Int64).cast(pl.Duration("us"))


def within_a_day(durations: pl.Series) -> bool:
    return durations.to_physical().is_between(0, _DAY, closed="left").all()


def as_times_of_day(durations: pl.Series) -> pl.Series:
    return (1000 * durations.to_physical()).cast(pl.Time)


def _number(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64)


def _sign() -> pl.Expr:
    return pl.when(pl.col("sign") == "-").then(-1).otherwise(1)


def _seconds(texts: pl.Series, pattern: str) -> pl.Series:
    """The sum of the amounts that a pattern finds, or null where it finds none."""
    parts = texts.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
    amounts = [_number(name) * unit for name, unit in _UNITS.items() if name in parts]
    is_found = pl.coalesce(amounts).is_not_null()
    return parts.select(pl.when(is_found).then(_sign() * pl.sum_horizontal(amounts))).to_series()


def _refuse_mixed_units(texts: pl.Series, parts: pl.DataFrame, cells: pl.Series, batch: Cells) -> None:
    """Beside 1:02:10, a runner's 59:30 is minutes and seconds. Beside 08:15:30, 09:05 is a time of day."""
    is_short = parts["minute"].is_not_null() & parts["second"].is_null() & parts["half"].is_null()
    has_seconds = parts["second"].count() or texts.str.contains(_LAP).any()
    if is_short.any() and has_seconds and not texts.str.contains("^([01][0-9]|2[0-3]):..(:|$)|[mM]").all():
        remedy = f"Write every cell with hours, minutes and seconds, or pass {option('text', batch.column)}."
        where = cells.is_in(texts.filter(is_short).to_list())
        raise batch.error(cells, where, "may be hours and minutes, or minutes and seconds.", remedy)
