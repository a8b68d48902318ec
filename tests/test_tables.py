import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from echolake import InputError, tables
from echolake.tables import Table, read_table


def parsed(path):
    table = read_table(path, "stimulus")
    return [(row["stimulus"], table.number(row["snr"])) for row in table.rows.values()]


@pytest.mark.parametrize(
    "text",
    [
        "stimulus\tsnr\n01\t-2.5\nZoë\t10\n",
        "\ufeffstimulus,snr\r\n01,-2.5\r\nZoë,10\r\n",
        "Stimulus ; SNR\n01;-2,5\n;\nZoë;10\n\n",
        'My stimuli, 2026\n\nstimulus,snr,\n"01","-2,5",\nZoe\N{COMBINING DIAERESIS},1e1,\n',
        "snr\tstimulus\n\N{MINUS SIGN}2.5\t01\nsnr\tstimulus\n+10\t Zoë \n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    assert parsed(tmp_path / "table.csv") == [("01", -2.5), ("Zoë", 10)]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Stimulus", "SNR"], ["01", -2.5], [], ["Zoë", 10]):
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert parsed(tmp_path / "table.xlsx") == [("01", -2.5), ("Zoë", 10)]
    book.active["B2"] = "=1+1"
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="formula without a result in B2"):
        parsed(tmp_path / "table.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stimulus\tsnr\nZoë\t1\n".encode("cp1252"), "not UTF-8"),
        (b"stimulus\tsnr\na\t1,250\n", "may be 1.250 or 1250"),
        (b"stimulus;snr\na;1.250\nb;2,5\n", "may be 1.250 or 1250"),
        (b"stimulus\tsnr\na\t5 dB\n", "not a number"),
        (b"stimulus\tsnr\tSNR\na\t1\t2\n", "more than one column"),
        (b"stimulus,snr\na,1,5\n", "row 2 has more cells"),
        (b'stimulus\tsnr\n"a\t1\nb\t2\n', "quotation mark"),
        (b"name\tsnr\na\t1\n", "no column 'stimulus'"),
        (b"", "no column 'stimulus'"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(tmp_path, content, message):
    (tmp_path / "table.tsv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        parsed(tmp_path / "table.tsv")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "table.tsv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MB"):
        parsed(tmp_path / "table.tsv")


def test_other_numbers_tell_which_mark_is_decimal(tmp_path):
    (tmp_path / "table.txt").write_text("stimulus\tsnr\na\t1,250\nb\t0,046\n")
    assert parsed(tmp_path / "table.txt") == [("a", 1.25), ("b", 0.046)]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_too_many_rows_or_columns_are_refused(tmp_path, suffix):
    for rows in ([["stimulus"], *[["a"]] * 200], [["stimulus", *[""] * 1000, "x"]]):
        if suffix == ".csv":
            (tmp_path / "table.csv").write_text("\n".join(map(",".join, rows)))
        else:
            book = openpyxl.Workbook()
            list(map(book.active.append, rows))
            book.save(tmp_path / "table.xlsx")
        with pytest.raises(InputError, match="past the limit of 100 rows and 1,000 columns"):
            read_table(tmp_path / f"table{suffix}", "stimulus", 100)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_either_decimal_mark(value):
    assert Table([], {}, decimal_comma=False).number(repr(value)) == value
    assert Table([], {}, decimal_comma=True).number(repr(value).replace(".", ",")) == value
