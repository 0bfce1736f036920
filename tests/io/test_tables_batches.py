"""Batches add up to the table, whatever the file holds and wherever it is cut."""

import csv
import io
import random
import tracemalloc

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from linbayes.core.errors import InputError, LimitError, LinbayesError
from linbayes.data import tables
from linbayes.data.tables import read_batches, read_table
from linbayes.io import decoding, delimited

pytestmark = pytest.mark.filterwarnings("ignore::linbayes.core.errors.LinbayesWarning")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(tables, "BATCH_BYTES", 400)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def joined(path, **options):
    return pl.concat(read_batches(path, **options), how="vertical_relaxed")


@pytest.mark.parametrize("seed", range(24))
def test_what_the_csv_module_writes_is_read_back(path, seed):
    draw = random.Random(seed)
    pieces = ["a", "b c", ",", ";", "\t", '"', "\n", "\n\n", "ü"]
    rows = [
        (
            f"x{''.join(draw.choices(pieces, k=draw.randrange(3)))}y",
            draw.randrange(-99, 9999),
            draw.choice([None, draw.gauss(0, 1)]),
        )
        for _ in range(60)
    ]
    quoting, ending = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), draw.choice(["\n", "\r\n"])
    writer = csv.writer(text := io.StringIO(), delimiter=",;\t"[seed % 3], quoting=quoting, lineterminator=ending)
    writer.writerows([("text", "whole", "real"), *rows])
    path.write_bytes(text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"])))
    assert read_table(path, text="text").rows() == rows
    assert joined(path, text="text").rows() == rows


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
def test_chosen_columns_in_each_format(path, write):
    frame = pl.DataFrame({"a": range(200), "b": ["x", "y"] * 100, "c": [0.5] * 200})
    write(frame, path)
    assert len(list(read_batches(path))) > 3
    assert_frame_equal(joined(path, columns=["C", "a"]), frame.select(C="c", a="a"))
    with pytest.raises(InputError, match="no column 'z'"):
        joined(path, columns=["z"])


def test_columns_keep_their_kind(path):
    path.write_text("a,b,c,d\n" + "1,,x,US\n" * 100 + "1.5,7,2,NA\n" * 100 + "2,,3,NA\n" * 100)
    batches = list(read_batches(path))
    assert batches[0].dtypes == [pl.Int64, pl.Null, pl.String, pl.String]
    assert batches[-1].dtypes == [pl.Float64, pl.Int64, pl.String, pl.String]
    assert_frame_equal(joined(path), read_table(path))


def test_a_whole_file_is_typed_by_all_its_blocks(path):
    path.write_text("a,b,^c$\n" + "10000,1,0.1\n" * 300 + "00501,1.5,n/a\n")
    assert read_table(path)[-2:].rows() == [("10000", 1.0, 0.1), ("00501", 1.5, None)]


def test_a_convention_lasts(path):
    path.write_text("a;b\n" + "1,5;31/01/2024\n" * 50 + "1,234;01/02/2024\n" * 100)
    assert_frame_equal(joined(path), read_table(path))


@pytest.mark.parametrize("late", ["oops,x", "007,x", "1,x,y", "1"])
def test_a_late_contradiction_names_its_line(path, late):
    path.write_text("Title\na,b\n" + '1,"x\ny"\n\n' * 100 + f"{late}\n2,x\n")
    with pytest.raises(InputError, match="line 303:"):
        joined(path)


def test_an_inch_mark_does_not_hold_up_the_stream(path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_BYTES", 1 << 19)
    path.write_text('a,b\n5" nail,1\n' + f"{'x' * 1000},2\n" * 4000)
    heights = [len(batch) for batch in read_batches(path)]
    assert sum(heights) == 4001
    assert max(heights) < 2000


def test_an_endless_line_is_refused(path, monkeypatch):
    monkeypatch.setattr(decoding, "LONGEST_LINE", 5000)
    path.write_text("a,b\n1,2\n" + "x" * 9000)
    with pytest.raises(LimitError, match="a line is longer"):
        read_table(path)


def test_the_bytes_held_do_not_grow_with_the_file(path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_BYTES", 1 << 17)
    path.write_text("a,b\n" + "0.123456789,0.987654321\n" * 300_000)
    tracemalloc.start()
    rows = sum(map(len, read_batches(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 300_000
    assert peak < path.stat().st_size / 4


SAMPLES = [
    b'Title\nid,day,size,note\n1,2024-01-02,1.5,"a, b"\n2,31/01/2024,NA,c\n3,2024-01-04 10:30,$7,c\n',
    b"a;b\r\n1.234,5;x\r\n2,5;X\r\n3;y\r\n",
    b'{"id": 1, "size": 1.5, "note": "a"}\n{"id": 2, "size": null, "note": "b"}\n',
]
SPLINTERS = b', ; \t " "" \n \r \0 \xff \xef\xbb\xbf NA - 1,234 007 1e999 01/02/03 # ^a$ * % ( { [1] \\ud800'.split(
    b" "
)


@pytest.mark.parametrize("seed", range(4))
def test_a_mangled_file_is_read_or_refused(path, seed):
    draw = random.Random(seed)
    for _ in range(120):
        content = bytearray(draw.choice(SAMPLES))
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(content) + 1)
            content[at : at + draw.choice([0, 1, 9])] = draw.choice([b"", b" ", *SPLINTERS])
        path.write_bytes(content)
        try:
            frame = read_table(path, types=draw.choice([None, {"id": "text", "size": "number"}]))
        except LinbayesError as error:
            assert str(path) in str(error)
            assert error.__cause__ is None
        else:
            assert frame.height <= content.count(b"\n") + content.count(b"\r") + 1
