"""Dates as people write them: 2024-01-31, 31/01/24, Jan 31, 2024 2:30 PM."""

import re
from dataclasses import dataclass

import polars as pl

from linbayes.io.cells import Cells
from linbayes.io.options import option

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY, _YEAR, _GAP = r"[0-9]{1,2}", r"(?:[0-9]{4}|[0-9]{2})", r"(?:[-/]|\. ?)"
_ORDERS = {  # by where the year, month and day stand
    "ymd": rf"[0-9]{{4}}(?:{_GAP}|[년年] ?){_DAY}(?:{_GAP}|[월月] ?){_DAY}[.일日]?",
    "??y": rf"{_DAY}[-/]{_DAY}[-/]{_YEAR}|{_DAY}\. ?{_DAY}\. ?[0-9]{{4}}|[0-9]{{2}}\.[0-9]{{2}}\.[0-9]{{2}}",
    "dmy": rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
    "mdy": rf"{_MONTH}[- ]{_DAY}(?:st|nd|rd|th)?[-, ]+{_YEAR}",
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
    """Reads one column's dates, and keeps to the order of day and month that it first finds."""

    day_first: bool | None = None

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
        dates = parts["date"].replace_strict(days, _dates(days, self.day_first), default=None, return_dtype=pl.Date)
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


def _fields(days: pl.Series) -> list[pl.Series]:
    for number, month in enumerate(_MONTHS, 1):
        days = days.str.replace(month, f" {number} ", literal=True)
    found = days.str.extract_groups("([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]+)").struct.unnest()
    return found.cast(pl.Int32).get_columns()


def _dates(days: pl.Series, day_first: bool | None) -> pl.Series:
    first, second, third = _fields(days)
    order = {name: days.str.contains(f"^(?:{pattern})$") for name, pattern in _ORDERS.items()}
    month_leads = order["mdy"] | (order["??y"] & (not day_first))
    year = first.zip_with(order["ymd"], third)
    year = ((year + 31) % 100 + 1969).zip_with((year < 100) & ~order["ymd"], year)  # as POSIX reads two digits
    month = first.zip_with(month_leads, second)
    day = third.zip_with(order["ymd"], second.zip_with(month_leads, first))
    text = year.cast(pl.String) + "-" + month.cast(pl.String) + "-" + day.cast(pl.String)
    return text.str.to_date("%Y-%m-%d", strict=False)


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


def _day_first(days: pl.Series, cells: pl.Series, batch: Cells) -> bool | None:
    """By the user's word, else by the column's own cells, else by the rest of the file."""
    if not (unsure := days.str.contains(f"^(?:{_ORDERS['??y']})$")).any():
        return None
    for known in batch.origin.options.day_first, _shown_order(days), batch.once(_order_in_file):
        if known is not None:
            return known
    if "." in days.filter(unsure)[0]:  # no country writes the month first with dots
        return True
    remedy = f"Pass {option('day_first', True)} or {option('day_first', False)}."
    raise batch.error(cells, unsure, f"may have the day or the month first. {remedy}")
