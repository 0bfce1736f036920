"""Dates as people write them: 2024-01-31, 31/01/24, Jan 31, 2024 2:30 PM, and months such as Nov-2012."""

import datetime as dt
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from linbayes.core.typing import Array
from linbayes.io.cells import Cells
from linbayes.io.options import option

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY, _YEAR, _GAP = r"[0-9]{1,2}", r"(?:[0-9]{4}|[0-9]{2})", r"(?:[-/]|\. ?)"
_RECENT, _NUMBERED_MONTH = "(?:1[89]|20)[0-9]{2}", "(?:0?[1-9]|1[0-2])"
_SHORT_MONTH = rf"{_MONTH}-[0-9]{{2}}"  # a spreadsheet's Nov-12
_NUMBERS = dict(zip(_MONTHS, range(1, 13), strict=True)) | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_MOST_YEARS_AHEAD = 10
_ORDERS = {  # by where the year, month and day stand
    "ymd": rf"[0-9]{{4}}(?:{_GAP}|[년年] ?){_DAY}(?:{_GAP}|[월月] ?){_DAY}[.일日]?",
    "??y": rf"{_DAY}[-/]{_DAY}[-/]{_YEAR}|{_DAY}\. ?{_DAY}\. ?[0-9]{{4}}|[0-9]{{2}}\.[0-9]{{2}}\.[0-9]{{2}}",
    "dmy": rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
    "mdy": rf"{_MONTH}[- ]{_DAY}(?:st|nd|rd|th)?[-, ]+{_YEAR}",
    "ym": rf"{_RECENT}(?:(?:[-/m]|[년年] ?){_NUMBERED_MONTH}[월月]?|[-/ ]{_MONTH}|[- ]?q[1-4])",
    "my": rf"(?:{_NUMBERED_MONTH}[-/]|(?:{_MONTH}|q[1-4])[-/, ]*){_RECENT}|{_SHORT_MONTH}",
}
_CLOCK = (
    rf"(?P<hour>{_DAY}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = rf"^{_WEEKDAY}(?P<date>{'|'.join(_ORDERS.values())})(?:(?:t|,? +){_CLOCK})?$"
_MINUTE, _SECOND = "(?:[01][0-9]|2[0-3]):[0-5][0-9]", r":[0-5][0-9](?:\.[0-9]{1,6})?"
_ISO_CLOCKS = {
    "[0-9:]{8}": "%H:%M:%S",
    r"[0-9:]{8}(\.[0-9]+)?": "%H:%M:%S%.f",
    _MINUTE: "%H:%M",
    f"{_MINUTE}{_SECOND}Z": "%H:%M:%S%.fZ",
    f"{_MINUTE}{_SECOND}[+-]{_MINUTE}": "%H:%M:%S%.f%:z",
}
# What follows the date in the usual layouts, which Polars reads fastest.
_ISO = {"": ""} | {gap + clock: gap + layout for gap in " T" for clock, layout in _ISO_CLOCKS.items()}

resembles = re.compile(_DATE, re.I).fullmatch


@dataclass
class Dates:
    """Reads one column's dates, and keeps to the order of day and month and the century that it first finds."""

    day_first: bool | None = None
    first_year: int | None = None  # of the hundred that a year of two digits can mean

    @classmethod
    def near(cls, first: dt.date, last: dt.date) -> "Dates":
        """A reader that takes a year of two digits to be in the century nearest to these dates."""
        return cls(first_year=(first.year + last.year + 1) // 2 - 50)

    @property
    def span(self) -> tuple[dt.date, dt.date] | None:
        """The dates from which `near` makes a reader of the same century."""
        first = self.first_year
        return None if first is None else (dt.date(first, 1, 1), dt.date(first + 99, 12, 31))

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        """Dates, or datetimes in UTC if any has a time; null where a cell is no date."""
        first = str(cells.first(ignore_nulls=True))
        for clock, layout in _ISO.items():
            pattern = rf"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}{clock}$"
            if re.match(pattern, first) and cells.str.contains(pattern).all():
                dtype = pl.Datetime("us") if clock else pl.Date()
                values = cells.str.strptime(dtype, f"%Y-%m-%d{layout}", strict=False, cache=False)
                return values.dt.replace_time_zone(None) if clock else values
        parts = cells.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
        days = parts["date"].drop_nulls().unique(maintain_order=True)
        if self.day_first is None:
            self.day_first = _day_first(parts["date"], cells, batch)
        year, month, day = _fields(days, self.day_first)
        if (is_short := _has_short_year(days)).any():
            if self.first_year is None:
                where = parts["date"].is_in(days.filter(is_short).to_list())
                self.first_year = _first_year(days, cells, where, batch)
            year = (self.first_year + (year - self.first_year) % 100).zip_with(is_short, year)
        iso = year.cast(pl.String) + "-" + month.cast(pl.String) + "-" + day.cast(pl.String)
        values = iso.str.to_date("%Y-%m-%d", strict=False)
        dates = parts["date"].replace_strict(days, values, default=None, return_dtype=pl.Date)
        if parts["hour"].null_count() < len(cells):
            dates = dates.cast(pl.Datetime("us")) + _time_of_day(parts)
        return dates


def from_numbers(cells: pl.Series) -> pl.Series:
    """20240131, or a spreadsheet's count of days, in a column that is known to hold dates."""
    days = cells.cast(pl.Float64, strict=False)
    days = days.set(~days.is_between(10_000, 80_000).fill_null(False), None)  # 1927 to 2119
    serial = (((days - 25_569) * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
    compact = cells.str.extract("^([0-9]{8})$").str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return serial.fill_null(compact)


def are_seasons(cells: list[str]) -> bool:
    """2010-11 beside 2011-12 is a season or a financial year, and no month."""
    found = [re.fullmatch("[0-9]{2}([0-9]{2})[-/]([0-9]{2})", cell) for cell in cells]
    return len(found) > 1 and all(each and (int(each[1]) + 1) % 100 == int(each[2]) for each in found)


def may_lack_years(cells: pl.Series, batch: Cells) -> bool:
    """Whether every cell is like Nov-12, with a number that can be a day as well as a year."""
    if not re.fullmatch(_SHORT_MONTH, str(cells.first(ignore_nulls=True)), re.I):
        return False
    years, short_years = _all_years(distinct_days(cells), batch)
    return not years and all(1 <= number <= 31 for number in short_years)


def has_short_years(cells: pl.Series) -> bool:
    return _has_short_year(distinct_days(cells)).any()


def distinct_days(cells: pl.Series) -> pl.Series:
    """The distinct dates, without their times."""
    return cells.unique().str.to_lowercase().str.extract(_DATE).drop_nulls().unique()


def _fields(days: pl.Series, day_first: bool | None) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Years as they are written, months and days. A month stands for its first day."""
    order = {name: days.str.contains(f"^(?:{pattern})$") for name, pattern in _ORDERS.items()}
    days = (days + " 1").zip_with(order["ym"], ("1 " + days).zip_with(order["my"], days))
    days = days.str.replace_many({name: f" {number} " for name, number in _NUMBERS.items()})
    found = days.str.extract_groups("([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]+)").struct.unnest()
    first, second, third = found.cast(pl.Int32).get_columns()
    year_leads = order["ymd"] | order["ym"]
    month_leads = order["mdy"] | (order["??y"] & (not day_first))
    year = first.zip_with(year_leads, third)
    month = first.zip_with(month_leads, second)
    day = third.zip_with(year_leads, second.zip_with(month_leads, first))
    return year, month, day


def _has_short_year(days: pl.Series) -> pl.Series:
    return ~days.str.contains("[0-9]{4}")


def _years(days: pl.Series) -> set[tuple[int, bool]]:
    """Each year as it is written, and whether that is with two digits."""
    return set(zip(_fields(days, None)[0], _has_short_year(days), strict=True))


def _days_in(batch: Cells, column: str) -> pl.Series:
    is_text = batch.frame.schema.get(column) == pl.String
    return distinct_days(batch.frame[column].alias("").str.strip_chars() if is_text else pl.Series(dtype=pl.String))


def _years_in(batch: Cells, column: str) -> set[tuple[int, bool]]:
    return _years(_days_in(batch, column))


def _all_years(days: pl.Series, batch: Cells) -> tuple[list[int], list[int]]:
    """The whole column's years of four digits, and those of two."""
    found = _years(days) | (set() if batch.origin.is_whole else batch.throughout(_years_in, batch.column))
    return sorted(year for year, is_short in found if not is_short), sorted(year for year, short in found if short)


def _first_year(days: pl.Series, cells: pl.Series, where: pl.Series, batch: Cells) -> int:
    """Near the column's years of four digits. Without any, kept together and not far in the future."""
    years, short_years = _all_years(days, batch)
    now = dt.date.today().year
    first_year = (years[0] + years[-1] + 1) // 2 - 50 if years else _kept_together(np.array(short_years), now)
    read = [first_year + (year - first_year) % 100 for year in short_years]
    if _may_lead_with_years(days, now):
        remark = f"may have the year first, but its last number was read as the year: {min(read)} to {max(read)}."
        batch.warn(cells, where, remark, "If that is wrong, write the years with four digits.")
    elif min(read) < 2000 or max(read) > now:
        remark = f"has a year of two digits. Such years were read as {min(read)} to {max(read)}."
        batch.warn(cells, where, remark, "If that is wrong, write them with four digits.")
    return first_year


def _may_lead_with_years(days: pl.Series, now: int) -> bool:
    """In 24-01-15 and 24-02-20, the first number varies as little as a year does, and the last as much as a day."""
    found = days.str.extract_groups(rf"^([0-9]{{2}}){_GAP}(?:0[1-9]|1[0-2]){_GAP}(0[1-9]|[12][0-9]|3[01])$")
    first, last = found.struct.unnest().cast(pl.Int32).to_numpy().T
    return bool(((first > 12) & (first <= now % 100)).all() and np.ptp(first) < np.ptp(last))


def _kept_together(short_years: Array, now: int) -> int:
    """The years lie on a circle of a hundred, which is cut at its widest gap.

    A few years leave several wide gaps. Then 40, 45 and 99 end in 1999, and do not begin in 1899.
    """
    gaps = (np.roll(short_years, -1) - short_years - 1) % 100 + 1
    limit = now + _MOST_YEARS_AHEAD
    ends = limit - (limit - short_years) % 100
    is_recent = (ends + gaps - 100 >= 1900) & (2 * gaps >= gaps.max())
    cut = np.lexsort((ends, ends <= now, gaps, is_recent))[-1]
    return int(ends[cut] + gaps[cut] // 2 - 99)


def _time_of_day(parts: pl.DataFrame) -> pl.Series:
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    clock = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone = (60 * zone_hour + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = pl.when(hour <= 24).then(60 * (60 * clock + minute - zone) + second)
    return parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()


def _shown_order(text: pl.Series) -> bool | None:
    """Whether the day comes first, if some number is too large for a month."""
    day_first = text.str.contains(rf"^(1[3-9]|2[0-9]|3[01]){_GAP}(0?[1-9]|1[0-2]){_GAP}[0-9]{{2}}").sum()
    month_first = text.str.contains(r"^(0?[1-9]|1[0-2])[-/](1[3-9]|2[0-9]|3[01])[-/][0-9]{2}").sum()
    return None if day_first == month_first else day_first > month_first


def _order_in_file(batch: Cells) -> bool | None:
    return _shown_order(batch.sample)


def _orders_in(batch: Cells, column: str) -> set[bool | None]:
    return {_shown_order(_days_in(batch, column))} - {None}


def _day_first(days: pl.Series, cells: pl.Series, batch: Cells) -> bool | None:
    """By the user's word, else by the column's own cells, else by the rest of the file."""
    if not (unsure := days.str.contains(f"^(?:{_ORDERS['??y']})$")).any():
        return None
    for known in batch.origin.options.day_first, _shown_order(days), batch.once(_order_in_file):
        if known is not None:
            return known
    if "." in days.filter(unsure)[0]:  # no country writes the month first with dots
        return True
    if not batch.origin.is_whole and len(later := batch.throughout(_orders_in, batch.column)) == 1:
        return min(later)
    remedy = f"Pass {option('day_first', True)} or {option('day_first', False)}."
    raise batch.error(cells, unsure, "may have the day or the month first.", remedy)
