"""Files as people save them."""

import datetime as dt
import gzip
import io
import json
import warnings
import zipfile

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import linbayes as lb
from linbayes.core.errors import InputError, LimitError, LinbayesWarning

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")

CLEAN = "city,size,count\nZürich,1.5,3\nSão Paulo,-20.25,1200\nKöln,,7\nParis,0.5,9\n"
TABLE = pl.DataFrame(
    {"city": ["Zürich", "São Paulo", "Köln", "Paris"], "size": [1.5, -20.25, None, 0.5], "count": [3, 1200, 7, 9]}
)
SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line feed": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",1.5", ', "1.5"').replace("Paris", ' "Paris"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Cities by size\n\n" + CLEAN,
    "padded title": "Cities,,\n,,\n" + CLEAN,
    "comments": "# made by a tool, version 2\n" * 300 + CLEAN,
    "export details": "Exported:,2024-01-31\nRows,4\n\n" + CLEAN,
    "group names": "Place,Measures,\n" + CLEAN,
    "empty rows": CLEAN.replace("Köln", "\n,,\n  \nKöln") + ",,\n\n",
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators below the header": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "repeated header": CLEAN.replace("Köln", "city,size,count\nKöln"),
    "separate accents": CLEAN.replace("ü", "u\u0308").replace("o P", "o\u00a0P"),
    "missing": CLEAN.replace(",,", ",#DIV/0!,"),
    "nan": CLEAN.replace(",,", ",NAN,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return lb.read_table(path, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, separator=",", **options):
        written = [f'"{cell}"' if separator in cell else cell for cell in cells]
        rows = "".join(f"{cell}{separator}row{index}\n" for index, cell in enumerate(written))
        return read(f"x{separator}id\n{rows}", **options)["x"].to_list()

    return column


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(index, 0, row)
    return file.getvalue()


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(read, way):
    assert_frame_equal(read(SAVED_AS[way]), TABLE)


def test_penguins(examples):
    path = examples / "penguins.csv"
    assert_frame_equal(lb.read_table(path), pl.read_csv(path, null_values="NA"))


@pytest.mark.parametrize(
    ("text", "encoding"), [("Zürich Köln", "cp1252"), ("서울특별시 강남구", "cp949"), ("Москва река", "cp1251")]
)
def test_code_pages(read, text, encoding):
    content = ("city,n\n" + "plain,1\n" * 20_000 + f"{text},2\n").encode(encoding)
    with pytest.warns(LinbayesWarning, match="--encoding"):
        assert read(content)["city"][-1] == text
    assert read(content, encoding=encoding)["city"][-1] == text


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["1,234,567", "12,34,567", "1,000"], [1234567, 1234567, 1000]),
        (["(20.5)", "3-", "−4", "１２"], [-20.5, -3, -4, 12]),
        (["$1,200.50", "-$3", "0"], [1200.5, -3, 0]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "0.7%"], [0.12, 0.007]),
        (["1.234", "25.461"], [1.234, 25.461]),
        (["-.17", "***", "1e3", "none", "-inf"], [-0.17, None, 1000, None, float("-inf")]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["00501", "20001"], ["00501", "20001"]),
        (["1" * 20, "2" * 20], ["1" * 20, "2" * 20]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["None", "Some", "NA", "?"], ["None", "Some", None, None]),
        (["US", "NA", "DE", ""], ["US", "NA", "DE", None]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
        (["+", "-", "-"], ["+", "-", "-"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["18.00.00", "19.00.00"], ["18.00.00", "19.00.00"]),
    ],
)
def test_cells(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cell",
    ["2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24", "Wed, January 31st, 2024", "2024년 1월 31일"],
)
def test_dates(column, cell):
    assert column([cell, "n/a"]) == [dt.date(2024, 1, 31), None]


@pytest.mark.parametrize("cell", ["2024-01-31 14:30", "2024-01-31T14:30:00.000Z", "2024-01-31 23:30:00+09:00"])
def test_iso_times_are_in_utc(column, cell):
    assert column([cell, "n/a"]) == [dt.datetime(2024, 1, 31, 14, 30), None]


def test_a_year_of_four_digits_is_taken_as_written(column):
    assert column(["0001/01/01", "2024/01/31"]) == [dt.date(1, 1, 1), dt.date(2024, 1, 31)]


def test_times_of_day(column):
    cells = ["1/31/2024 2:30 PM", "1/31/2024 12:05 am", "2024-01-31T14:30:01.5+09:00", "2/1/1970"]
    times = ["2024-01-31 14:30", "2024-01-31 00:05", "2024-01-31 05:30:01.5", "1970-02-01"]
    assert column(cells) == list(map(dt.datetime.fromisoformat, times))


@pytest.mark.parametrize(
    ("cells", "separator", "message", "options", "first"),
    [
        (["01/02/2024", "03/04/2024"], ",", "--day-first", {"day_first": True}, dt.date(2024, 2, 1)),
        (["01/02/2024", "03/04/2024"], ",", "--no-day-first", {"day_first": False}, dt.date(2024, 1, 2)),
        (["1,234", "850"], ",", "--decimal", {"decimal": "."}, 1234),
        (["1.234", "850"], ";", "--decimal", {"decimal": ","}, 1234),
        (["1.234"] * 30 + ["2,5"], ";", "--decimal", {"decimal": ","}, 1234),
        (["1", "2", "oops", "4"], ",", "line 4: 'oops' in column 'x'", {"missing": "oops"}, 1),
        (["1", "2", "oops", "4"], ",", r"text='x' \(--text", {"text": "x"}, "1"),
        (["1.5", "2.5", "3,5"], ",", "--skip-lines 4", {"skip_lines": 4}, 1.5),
        (["2024-01-31", "2024-02-01", "2024-02-30"], ",", "line 4.*not a date", {"text": "x"}, "2024-01-31"),
    ],
)
def test_the_option_in_a_message_settles_it(column, cells, separator, message, options, first):
    with pytest.raises(InputError, match=message):
        column(cells, separator)
    assert column(cells, separator, **options)[0] == first


def test_other_columns_show_the_convention(read):
    assert read("a;b;c;d\n1,234;2,5;01/02/2024;25/12/2024\n").row(0)[::2] == (1.234, dt.date(2024, 2, 1))
    assert read('a,b\n"1,234",2.5\n').row(0) == (1234, 2.5)


@pytest.mark.parametrize(
    ("cells", "values", "message"),
    [
        (["male", "Male", "male.", "male"], ["male"] * 4, "'Male'"),
        (["1", "2", "3+"] * 3, ["1", "2", "3+"] * 3, "read as text"),
        (["5", "12", "007"], ["5", "12", "007"], "'007'.*code"),
        (["1 star", "2 stars", "3 stars"], ["1 star", "2 stars", "3 stars"], "read as text"),
        (["3 kg", "4.5 kg"], [3, 4.5], "'3 kg'"),
    ],
)
def test_a_judgement_is_announced(column, cells, values, message):
    with pytest.warns(LinbayesWarning, match=message):
        assert column(cells) == values


def test_a_late_cell_counts_as_much_as_an_early_one(read):
    start = "a,b\n" + "10000,1\n" * 3000
    assert read(start + "00501,1.5\n").row(-1) == ("00501", 1.5)
    with pytest.raises(InputError, match="line 3002"):
        read(start + "1,x\n")


def test_a_row_of_totals_is_left_out(read):
    with pytest.warns(LinbayesWarning, match="line 6.*totals"):
        assert_frame_equal(read(CLEAN + "Total,-18.25,1219\n"), TABLE)


def test_notes_below_the_table_are_left_out(read):
    with pytest.warns(LinbayesWarning, match="line 7.*notes"):
        assert_frame_equal(read(CLEAN + ",,\nSource: a survey,,\nSizes are rounded,,\n"), TABLE)
    assert read(CLEAN + "New York,,\n").height == 5


@pytest.mark.parametrize("dashes", ["-,-,-", ",–,–", "----,----,-----"])
def test_dashes_under_the_header_are_left_out(read, dashes):
    content = CLEAN.replace("count\n", f"count\n{dashes}\n")
    for saved in content, workbook(data=[line.split(",") for line in content.splitlines()]):
        with pytest.warns(LinbayesWarning, match="(line|row) 2.*dashes"):
            assert_frame_equal(read(saved), TABLE)
    assert_frame_equal(read(content, skip_lines=2), TABLE)


def test_dashes_that_are_data_are_kept(read):
    assert read("a,b\n-,-\n1,2\n", missing="-").rows() == [(None, None), (1, 2)]
    assert read("a,b\n-,-\n+,-\n").rows() == [("-", "-"), ("+", "-")]
    assert read("sign,b\n-,\n+,2\n-,4\n").rows() == [("-", None), ("+", 2), ("-", 4)]


def test_rows_of_missing_cells_are_kept(read):
    assert read("a,b\n1,2.5\nNA,NA\n,\n").rows() == [(1, 2.5), (None, None)]
    assert read('a\n1\n""\n\n2\n')["a"].to_list() == [1, None, 2]


def test_one_column_and_spaces(read):
    assert read("x\n1,5\n2\n3,25\n")["x"].to_list() == [1.5, 2, 3.25]
    assert read("full name\nAda B\nCy D\n").shape == (2, 1)
    assert read("  x    y\n 1.5   2\n-2.5  30\n").rows() == [(1.5, 2), (-2.5, 30)]


def test_headers(read):
    with pytest.raises(InputError, match="--header-row 0"):
        read("5.1,3,setosa\n4.9,4,setosa\n")
    assert read("5.1,3\n4.9,4\n", header_row=0).to_dict(as_series=False)["column_1"] == [5.1, 4.9]
    assert read("land,2023,2024\nx,1,2\n").columns == ["land", "2023", "2024"]
    assert read(",x\n0,1.5\n1,2.5\n").columns == ["unnamed_1", "x"]
    assert read("x,y\na,b\nc,d\n", header_row=2).columns == ["a", "b"]
    with pytest.warns(LinbayesWarning, match="two columns"):
        assert read("a,a,a_2\n1,2,3\n").columns == ["a", "a_3", "a_2"]


def test_quotes(read):
    assert read('a,b\n"x\ny",1\n5" nail,2\n"say ""hi""",3\n')["a"].to_list() == ["x\ny", '5" nail', 'say "hi"']
    assert read('a\tb\n"So it\t1\n"No" he said\t2\n')["a"].to_list() == ['"So it', '"No" he said']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "Rome,1\n", "line 6: this line has 2 cells"),
        (CLEAN + "Rome,1,2,3\n", "line 6: this line has 4 cells"),
        (CLEAN + '"Rome,1,2\nOslo,1,2\n', "line 6: a quote"),
        ('a,b\n"x\n\ny",1\n\nz,2\nz,?!\nz,3\n', "line 7: '\\?!'"),
        ("<!DOCTYPE html>\n<p>Sign in</p>", "web page"),
        (bytes(range(256)) * 4, "not a table"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (workbook(data=[["a"], [1]])[:-40], "damaged"),
        (b"PAR1\x15\x00 and no more", "damaged"),
        ('{"a": 1}\n\n{"a": \n', "line 3"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("options", [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "hex"}, {"text": "z"}])
def test_bad_options(read, options):
    with pytest.raises(InputError):
        read(CLEAN, **options)


def test_a_models_types(read):
    types = {"zip": "text", "Net size": "number", "day": "date", "land": ["NA", "Peru"], "ok": pl.Boolean}
    content = " ZIP ,net_size,Day,land,ok\n20001,007,45322,NA,yes\n1.50,,20240201,PERU,0\n"
    with pytest.warns(LinbayesWarning, match="'PERU'"):
        frame = read(content, types=types | {"absent": "number"})
    assert frame.columns == list(types)
    assert frame.rows() == [
        ("20001", 7.0, dt.datetime(2024, 1, 31), "NA", True),
        ("1.50", None, dt.datetime(2024, 2, 1), "Peru", False),
    ]
    assert read("a,b\n,1\n", types={"a": "number"})["a"].dtype == pl.Float64


@pytest.mark.parametrize(("wanted", "cell"), [("number", "x"), ("date", "7"), (pl.Int8, "300"), (pl.Int64, "1.5")])
def test_a_cell_that_does_not_fit_its_type(read, wanted, cell):
    with pytest.raises(InputError, match=f"line 3: '{cell}' in column 'a'"):
        read(f"a,b\n,1\n{cell},2\n", types={"a": wanted})


def test_a_code_for_missing_matches_by_value(read):
    assert read("a;b\n-200,0;-200\n1,5;2\n", missing=-200).rows() == [(None, None), (1.5, 2)]


def test_workbook(read):
    rows = [["Title"], [], ["x", "zip", "day"], [1e-12, "00501", dt.date(2024, 1, 2)], [], [1 / 3, 20001, "n/a"]]
    content = workbook(empty=[], data=rows)
    assert read(content).rows() == [(1e-12, "00501", dt.date(2024, 1, 2)), (1 / 3, "20001", None)]
    content = workbook(notes=[["a"], [1], [2], ["x"]], data=rows)
    with pytest.warns(LinbayesWarning, match="--sheet 'notes'"):
        assert read(content).height == 2
    with pytest.raises(InputError, match="row 4: 'x'"):
        read(content, sheet=1)


def test_json_lines_with_mixed_types(read):
    content = '{"a": 1, "b": "x"}\n{"a": "2.5", "c": true}\n{"a": NaN, "b": " y "}\n'
    assert read(content).rows() == [(1, "x", None), (2.5, None, True), (None, "y", None)]


def test_parquet_is_taken_as_stored(read):
    frame = pl.DataFrame({"a": ["1", "NA", " x"], "b": [1.0, 2.0, None]})
    frame.write_parquet(file := io.BytesIO())
    assert_frame_equal(read(file.getvalue(), "[1].parquet"), frame)
    typed = read(file.getvalue(), types={"a": "text", "B": "text"})
    assert typed.to_dict(as_series=False) == {"a": ["1", "NA", " x"], "B": ["1", "2", None]}


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
def test_standard_input(monkeypatch, write):
    write(TABLE, file := io.BytesIO())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(file.getvalue())))
    assert_frame_equal(lb.read_table("-"), TABLE)


def test_limits(read):
    with pytest.raises(LimitError, match="100,000"):
        read("a," * 100_001)
    with pytest.raises(LimitError, match="1,000,001 rows"):
        read(workbook(data={0: ["a"] * 200, 1_000_000: [1]}))


class TestFoundByFuzzing:
    def test_names_that_polars_takes_for_patterns(self, read):
        assert read("^a$,*,^.*$\nx,,01/31/2024\n,,\n").rows() == [("x", None, dt.date(2024, 1, 31))]

    def test_one_line_of_words(self, read):
        assert read("{ 1 a").height == 0

    def test_a_pattern_as_a_later_name(self, read):
        assert read("a,^b$\n,x\ny,z\n").rows() == [(None, "x"), ("y", "z")]

    def test_a_file_cut_just_after_a_quote(self, read, capfd):
        with pytest.raises(InputError, match="line 3: a quote"):
            read('"x","y"\n"1.5","2"\n"')
        assert not capfd.readouterr().err

    def test_a_workbook_whose_directory_points_outside_it(self, read):
        content = bytearray(workbook(data=[["a"], [1]]))
        content[-4] = 0x7F
        with pytest.raises(InputError, match="damaged"):
            read(bytes(content))

    def test_half_an_emoji(self, read):
        assert read('{"a\\ud83d": "x\\ud83d"}\n{"a\\ud83d": NaN}\n').rows() == [("x?",), (None,)]

    def test_a_cell_millions_of_columns_away(self, read):
        source = zipfile.ZipFile(io.BytesIO(workbook(data=[["a", "b"], [1, 2]])))
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name in source.namelist():
                archive.writestr(name, source.read(name).replace(b'r="B2"', b'r="Bsion2"'))
        with pytest.raises(LimitError):
            read(file.getvalue())


def test_wild_files(reference):
    warnings.simplefilter("ignore", LinbayesWarning)
    dtypes = {"text": pl.String, "float": pl.Float64, "integer": pl.Int64, "date": pl.Date}
    truths = json.loads((reference / "wild/truth.json").read_bytes())
    del truths["algerian_forest_fires.csv"]
    for name, truth in truths.items():
        frame = lb.read_table(reference / "wild" / name, missing=[-200] if name.startswith("air") else [])
        assert frame.shape == (truth["rows"], truth["columns"])
        assert frame.schema == {column: dtypes[kind] for column, kind in truth["types"].items()}
        assert {column.name: column.null_count() for column in frame if column.has_nulls()} == truth["missing"]
        assert frame[truth["target"]].mean() == pytest.approx(truth["target_summary"], rel=1e-12)
    fires = reference / "wild/algerian_forest_fires.csv"
    with pytest.raises(InputError, match="line 171"):
        lb.read_table(fires)
    assert dict(lb.read_table(fires, skip_lines=171)["Classes"].value_counts().rows()) == {"fire": 137, "not fire": 106}


@pytest.mark.parametrize("width", [32, 33, 80])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_wide_json_lines_keep_their_order_of_columns(tmp_path, width, mark):
    frame = pl.DataFrame({f"week{at}": [at, 1] for at in range(width, 0, -1)})
    (path := tmp_path / "t.jsonl").write_text(mark + frame.write_ndjson(), encoding="utf-8")
    assert lb.read_table(path).equals(frame)
