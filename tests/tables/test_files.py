"""Files as people save them give the clean file's numbers, or a message that names the place."""

import gzip
import io
import sys
from datetime import date

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from numpy.testing import assert_array_equal

import svdfit
from svdfit.errors import SvdfitError
from svdfit.tables import File, prepare

CLEAN = "größe,town,y\n1200.5,Zürich,1\n-0.25,Bern,2\n,Zürich,3\n7,Bern,4\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAN = np.nan


def matrix(data, **options):
    return prepare(data, **options).source.collect("").x


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted decimal commas": CLEAN.replace("1200.5", '"1200,5"').replace("-0.25", '"-0,25"'),
    "currency": CLEAN.replace("1200.5", "$1200.5").replace("-0.25", "-$0.25"),
    "typographic minus": CLEAN.replace("-", "−"),
    "marker": CLEAN.replace("\n,", "\n#N/A,"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Bern", ', "Bern"'),
    "empty rows": CLEAN.replace("2\n", "2\n\n  \n,,\n") + ",,\n\n",
    "title": "Sizes, as measured\n\n" + CLEAN,
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "comments": "# made by, say, a script\n# twice\n" + CLEAN,
    "announced separator": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("7,Bern", "7,bern").replace("y\n", "Y\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "R": 'größe town y\n"1" 1200.5 "Zürich" 1\n"2" -0.25 "Bern" 2\n"3" NA "Zürich" 3\n"4" 7 "Bern" 4\n',
    "pandas index": ",größe,town,y\n0,1200.5,Zürich,1\n1,-0.25,Bern,2\n2,,Zürich,3\n3,7,Bern,4\n",
    "gzip": gzip.compress(CLEAN.encode()),
} | {name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_answer(save, spelling, stream):
    design = prepare(File(save(SPELLINGS[spelling]), stream=stream), y="y")
    block = design.source.collect("")
    assert design.names == ["größe", "town=Zürich"]
    assert_array_equal(block.x, [[1200.5, 1], [-0.25, 0], [NAN, 1], [7, 0]])
    assert_array_equal(block.y.ravel(), [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3,oops\n4,5\n", r"line 4, column 'b': 'oops' is not a number"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3 has 4 cells"),
        ("a,b,c,d\n1,2\n3,4\n5,6\n", "line 1 has 4 cells"),
        ("a,b\n1.5,2,3\n2.5,5,6\n", "line 1 has 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 1 has 2 cells"),
        ("a\n1,5\n2,5\n3,7\n", "--separator"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 are both named 'a'"),
        ('a,b\n1,x\n2,"y\n3,x\n', "line 3: a quote opens"),
        ("a,d\n1,01/02/2024\n2,03/04/2024\n", "line 2, column 'd'.*--dates"),
        ("a,d\n1,2024-01-02\n2,2024-02-30\n3,2024-03-01\n", "line 3, column 'd'.*not a date"),
        ("a;b\n1.234;1\n850;2\n", "'1.234'.*--decimal"),
        ('a,b\n"1,234",1\n850,2\n', "'1,234'.*--decimal"),
        ("a;b\n1,5;1\n2,5;2\n3.5;1\n", "'3.5'.*--decimal"),
        ("a,b\n1 kg,1\n2 kg,2\n500 g,3\n", "'500 g' is not a number"),
        ("a,b\nM,1\nm,2\nF,3\nF,4\n", "differ only in case"),
        ("id,a\nx,1\ny,2\nTotal,3\n", "line 4 holds the totals"),
        ("900,902,904\n0.5,0.2,0.4\n0.1,0.3,0.2\n", "--header or --no-header"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        (b"PAR1\x15damaged", "as Parquet"),
        (b"PK\x03\x04damaged", "as a workbook"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
    ],
)
def test_faults_are_named(save, content, message):
    with pytest.raises(SvdfitError, match=message) as error:
        prepare(save(content))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "options", "names", "rows"),
    [
        ("  1.5\t2  3\n4 5   6e1\n", {}, ["x1", "x2", "x3"], [[1.5, 2, 3], [4, 5, 60]]),
        ("1,5 2,5\n3,5 4,5\n", {}, ["x1", "x2"], [[1.5, 2.5], [3.5, 4.5]]),
        ("# a b\n1 2\n3 4\n", {}, ["a", "b"], [[1, 2], [3, 4]]),
        ("# a,b\n1,2\n3,4\n", {}, ["a", "b"], [[1, 2], [3, 4]]),
        ("# run 1\n# a note on it\n1 2\n3 4\n", {}, ["x1", "x2"], [[1, 2], [3, 4]]),
        (",2,3\n4,5,6\n7,8,9\n", {}, ["x1", "x2", "x3"], [[NAN, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("M,1,5\nF,2,4\nM,3,3\n", {}, ["x1=M", "x2", "x3"], [[1, 1, 5], [0, 2, 4], [1, 3, 3]]),
        ("gene,0,7,14\nab,3,1,2\ncd,5,4,6\n", {}, ["0", "7", "14"], [[3, 1, 2], [5, 4, 6]]),
        ("By,me,,\nid,0,7,14\nab,3,1,2\ncd,5,4,6\n", {}, ["0", "7", "14"], [[3, 1, 2], [5, 4, 6]]),
        ('"a"\n"3",5\n"7",6\n', {}, ["a"], [[5], [6]]),
        ("1,2\n3,4\n", {"header": True}, ["1", "2"], [[3, 4]]),
        ("a\n1\n2\n", {}, ["a"], [[1], [2]]),
        ("a\n1,5\n2,5\n", {"separator": ";"}, ["a"], [[1.5], [2.5]]),
        ("a;b\n1.234;1\n850;2\n", {"decimal": ","}, ["a", "b"], [[1234, 1], [850, 2]]),
        ("a;b\n1.234;1,5\n850;2\n", {}, ["a", "b"], [[1234, 1.5], [850, 2]]),
        ("d,a\n01/02/1970,1\n", {"dates": "dmy"}, ["d", "a"], [[31, 1]]),
        ("d,a\n01/02/1970,1\n", {"dates": "mdy"}, ["d", "a"], [[1, 1]]),
        ('s,a\n5" x,1\n6" x,2\n5" x,3\n6" x,4\n', {}, ['s=6" x', "a"], [[0, 1], [1, 2], [0, 3], [1, 4]]),
        ("^a$,*\ninf,1\nNaN,2\n", {}, ["^a$", "*"], [[np.inf, 1], [NAN, 2]]),
        ("вес,b\n1,2\n".encode("cp1251"), {"encoding": "cp1251"}, ["вес", "b"], [[1, 2]]),
    ],
)
def test_layouts_and_options(save, content, options, names, rows):
    design = prepare(File(save(content), **options))
    assert design.names == names
    assert_array_equal(design.source.collect("").x, rows)


@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", '"%B %d, %Y"', "%d-%b-%y"]
)
def test_date_spellings(save, pattern):
    dates = [date(2024, 2, 1), date(2024, 1, 31)]
    path = save("d,a\n" + "".join(f"{day.strftime(pattern)},1\n" for day in dates))
    assert_array_equal(matrix(path)[:, 0], [19754, 19753])


def test_times_and_zones(save):
    path = save("t,a\n1970-01-02T12:00:00Z,1\n1970-01-02 12:00+06:00,1\n1970-01-02 6:00 PM,1\n")
    assert_array_equal(matrix(path)[:, 0], [1.5, 1.25, 1.75])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_down_is_decoded(save, encoding):
    path = save(("town,a\n" + "Bern,1\n" * 300_000 + "Zürich,2\n").encode(encoding))
    assert prepare(path).names == ["town=Zürich", "a"]


def test_workbook_keeps_every_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        rows = [["Title"], [], ["a", "day", "ok"], [1.234567890123456e-12, None, True], [0.1234567890123, None, False]]
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        sheet.write_column(3, 1, [date(1970, 1, 3), date(1970, 1, 5)], book.add_format({"num_format": "d/m/yy"}))
    for sheet in (None, "data", 2):
        x = matrix(File(tmp_path / "book.xlsx", sheet=sheet))
        assert_array_equal(x, [[1.234567890123456e-12, 2, 1], [0.1234567890123, 4, 0]])
    with pytest.raises(SvdfitError, match="'Notes', 'Data'"):
        prepare(File(tmp_path / "book.xlsx", sheet="Other"))


def test_matrix_files(tmp_path):
    x = np.arange(12, dtype="f4").reshape(4, 3)
    np.save(tmp_path / "x.npy", x)
    scipy.io.mmwrite(tmp_path / "x.mtx", scipy.sparse.coo_array(x))
    mapped = prepare(File(tmp_path / "x.npy", stream=True)).source
    assert isinstance(mapped.data.x.base, np.memmap)
    assert mapped.precision == np.finfo("f4").eps
    block = prepare(tmp_path / "x.mtx", y="x2").source.data
    assert_array_equal(block.x.toarray(), x[:, [0, 2]])
    assert_array_equal(block.y, x[:, [1]])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    assert_array_equal(matrix("-"), [[1, 2]])


def test_globs_and_names_that_look_like_them(save, tmp_path):
    save("a,b\n1,x\n2,x\n", "p2.csv"), save("b;a\n7;3\n", "p10.csv"), save("a,c\n9,8\n", "q[1].csv")
    assert_array_equal(matrix(tmp_path / "p*.csv"), [[1, 1], [2, 1], [3, 0]])
    assert_array_equal(matrix(tmp_path / "q[1].csv"), [[9, 8]])
    for pattern, message in ("*.csv", "differ in columns"), ("none*", "No file matches"), ("", "is a folder"):
        with pytest.raises(SvdfitError, match=message):
            prepare(tmp_path / pattern)


def test_transpose(save):
    file = File(save("gene,note,w,s1,s2\ng1,x,1,1,2\ng2,x,1,3,4\ny,z,1,5,6\n"), transpose=True)
    design = prepare(file, y="y", drop=["w"])
    assert_array_equal(design.source.data.y, [[5], [6]])
    assert design.like(design.source.data.x).rows(named=True)[1] == {"column": "s2", "g1": 2, "g2": 4}


def test_ames(data_dir):
    design = prepare(data_dir / "tables/AmesHousing.txt", y="SalePrice", drop=["Order", "PID"], levels="all")
    x = dict(zip(design.names, design.source.data.x.T))
    assert_array_equal(x["Gr Liv Area"], x["first Flr SF"] + x["second Flr SF"] + x["Low Qual Fin SF"])
    assert [x[name].sum() for name in ("Alley=NA", "Mas Vnr Type=None", "Mas Vnr Type=(empty)")] == [2732, 1752, 23]
    assert np.isnan(x["Lot Frontage"]).sum() == 490


def test_expression_files(data_dir):
    brauer = prepare(data_dir / "expression/Brauer2008_DataSet1.tds", levels="labels")
    assert (list(brauer.labels), brauer.source.data.x.shape) == (["GID", "YORF", "NAME"], (5537, 37))
    spellman = prepare(data_dir / "expression/spellman_combined.txt", levels="labels")
    assert np.isnan(spellman.source.data.x).all(axis=0).sum() == 5
    assert spellman.like(spellman.source.data.x).row(0)[:2] == ("YAL001C", 0.15)


@pytest.mark.parametrize("stream", [False, True])
def test_a_parquet_column_may_have_an_empty_name(tmp_path, stream):
    pl.DataFrame({"": [1.0, 2, 4], "y": [3.0, 5, 9]}).write_parquet(tmp_path / "a.parquet")
    fit = svdfit.fit(svdfit.File(tmp_path / "a.parquet", stream=stream), "y")
    assert (fit.names, fit.coef.round(12).tolist()) == ([""], [2])
