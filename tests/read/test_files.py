import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed

from slabfit import InputError
from slabfit.base import limits
from slabfit.data.design.design import build_design
from slabfit.data.read.formats import as_table

FORMULA = "y ~ . + dose + (1 | clinic)"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(24, 3)).round(4), columns=["y", "chr1:5_A/G", "b"])
    frame.insert(1, "dose", rng.integers(1, 9, 24))
    frame.insert(2, "clinic", np.repeat([3, 10, 20], 8))
    frame.insert(3, "site", rng.choice(["Zürich", "New York", "None"], 24))
    frame.loc[5, "b"] = np.nan
    return frame


def assert_same(design, clean):
    assert (design.named, design.candidates) == (clean.named, clean.candidates)
    assert design.groups[0].levels.tolist() == clean.groups[0].levels.tolist()
    everything = np.arange(len(clean.candidates))
    np.testing.assert_allclose(design.rows.y, clean.rows.y)
    np.testing.assert_allclose(design.rows.named, clean.rows.named)
    np.testing.assert_allclose(design.rows.candidates.take(everything), clean.rows.candidates.take(everything))


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def write(tmp_path, text):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode())
    return path


SPELLINGS = {
    "plain": csv,
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "tabs and decimal commas": lambda f: csv(f, sep="\t", decimal=","),
    "blanks": lambda f: csv(f, sep=" ", na_rep="NA"),
    "aligned blanks": lambda f: csv(f, sep="|", na_rep="NA", quoting=2).replace("|", "   "),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "byte-order mark": lambda f: "\ufeff" + csv(f),
    "CRLF": lambda f: csv(f, lineterminator="\r\n"),
    "empty rows": lambda f: "\n" + csv(f).replace("\n", "\n\n,,,,,\n", 3) + ",,,,,\n \n",
    "title": lambda f: "Study of y and dose\nExported 2024-03-01, by hand\n\n" + csv(f),
    "padded title": lambda f: "y;;;;;\n;;;;;\n" + csv(f, sep=";"),
    "title over blanks": lambda f: "Study of y\n" + csv(f, sep=" ", na_rep="NA"),
    "long preamble": lambda f: "# setting,1\n" * 60 + csv(f),
    "spaces round names": lambda f: csv(f.rename(columns=" {} ".format)),
    "spaces after commas": lambda f: csv(f).replace(",", ", "),
    "letter case": lambda f: csv(f.rename(columns={"y": "Y", "dose": "DOSE", "clinic": "Clinic"})),
    "NA": lambda f: csv(f, na_rep="NA"),
    "NaN": lambda f: csv(f, na_rep="NaN"),
    "dot": lambda f: csv(f, na_rep="."),
    "#N/A": lambda f: csv(f, na_rep="#N/A"),
    "R write.csv": lambda f: csv(f.rename(index=lambda i: str(i + 1)), index=True, quoting=2),
    "R write.table": lambda f: csv(f, index=True, index_label=False, sep=" ", na_rep="NA", quoting=2),
    "old Mac line ends": lambda f: csv(f, lineterminator="\r"),
    "a header that is a comment": lambda f: "# " + csv(f),
    "accents as separate characters": lambda f: csv(f).replace("ü", "u\u0308", 2),
    "blanks and decimal commas": lambda f: csv(f, sep=" ", decimal=",", na_rep="NA"),
    "a title of as many words": lambda f: "A study of y by site\nin three clinics\n" + csv(f, sep=" ", na_rep="NA"),
    "a total": lambda f: csv(f) + f"{f.y.sum()},{f.dose.sum()},Total,,,\n",
    "a total without a label": lambda f: csv(f) + f"{f.y.sum():.4f},{f.dose.sum()},,,,\n",
    "unused columns": lambda f: csv(f).replace("\n", ",,\n"),
    "rows that end in a separator": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_text_file_however_saved(frame, tmp_path, spelling):
    design = build_design(FORMULA, write(tmp_path, SPELLINGS[spelling](frame)))
    assert_same(design, build_design(FORMULA, frame))


@pytest.mark.floors
def test_compressed_files_workbooks_parquet_polars_and_dicts(frame, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(csv(frame).encode()))
    frame.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "A title"
    others = [pl.from_pandas(frame), frame.to_dict("list"), frame.convert_dtypes()]
    for data in [*tmp_path.iterdir(), *others]:
        assert_same(build_design(FORMULA, data), build_design(FORMULA, frame))


def test_a_quoted_cell_may_hold_separators_and_line_breaks(frame, tmp_path):
    frame = frame.replace({"New York": 'New,\n\n"York"'}).rename(columns={"b": "b\n(kg)"})
    assert_same(build_design(FORMULA, write(tmp_path, csv(frame))), build_design(FORMULA, frame))


def test_quoted_prose_between_blanks_may_have_more_words_than_the_table_has_columns(frame, tmp_path):
    frame = frame.replace({"New York": "one two three four five six seven\neight nine ten eleven twelve and more"})
    text = csv(frame, sep=" ", na_rep="NA")
    assert_same(build_design(FORMULA, write(tmp_path, text)), build_design(FORMULA, frame))


def test_labels_that_are_equal_as_numbers_stay_apart(frame, tmp_path):
    frame = frame.assign(clinic=np.repeat(["1.1", "1.10", "1.2"], 8))
    assert len(build_design(FORMULA, write(tmp_path, csv(frame))).groups[0].levels) == 3


@pytest.mark.parametrize("column", ["y", "dose", "b"])
@pytest.mark.parametrize("stray", ["<0.1", "12,5", "ND"])
def test_a_stray_cell_is_refused_and_named(frame, tmp_path, column, stray):
    frame = frame.astype({column: object})
    frame.loc[7, column] = stray
    with pytest.raises(InputError, match=f"'{column}'.*line 9 .*'{stray}'"):
        build_design(FORMULA, write(tmp_path, csv(frame)))
    with pytest.raises(InputError, match=f"'{column}'.*row 7 .*'{stray}'"):
        build_design(FORMULA, frame)


@pytest.mark.parametrize("word", ["<0.1", "ND"])
def test_a_mostly_censored_column_is_not_a_factor(frame, word):
    with pytest.raises(InputError, match=word):
        build_design(FORMULA, frame.assign(b=[word] * 16 + list("12345678")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,a,a\n1,2,3\n", "'a' is repeated.*columns 2 and 3"),
        ("y,a,b\n1,2,3\n4,5\n6,7,8\n", "line 3 .* 2 cells"),
        ("y,a,b\n1,2,3\n\n4,5,6,7\n6,7,8\n", "line 4 .* 4 cells"),
        ("y,a\n3,12,5\n7,11,5\n4,10,5\n", "line 2 .* 3 cells"),
        ("y a b\n1 2 3\n4 5\n6 7 8\n", "line 3 .* 2 cells"),
        ("y\ta\n1.5\t1,234\n2.5\t2,345\n3.1\t5,678\n", "'1,234'"),
        ("y;a\n1,5;1.234\n2,5;2.345\n3,1;5.678\n", "'1.234'"),
        ("y;a\n1;882\n2;2.139\n3;1.500\n", "'a'.*line 3 .*'2.139'.*thousands or decimals"),
        ("y;a\n1;1,882\n2;2,139\n3;1,500\n", "'1,882'.*thousands or decimals"),
        ("y\ta\n" + "1\t882\n" * 200 + "2\t2.139\n", "line 202 .*thousands or decimals"),
        ('y,a,b\n1,",3\n2,x,4\n3,",5\n4,x,6\n', "line 2 .*stray quote"),
        ('y,a\n1,x\n2,"\n3,"\n4,x\n', "line 3 .*stray quote"),
        ('y,a,b\n1,"p,q","\n\n2,x,4\n3,x,"\n4,x,6\n', "line 2 .*stray quote"),
        ("0.5,a,2\n1.5,b,3\n2.5,c,1\n", "no header"),
        ("1,1,2\n1,0,3\n2,0,1\n", "no header"),
        ("", "is empty"),
        ("y,a\n", "no rows"),
        ('y,a\n1,"2\n3,4\n', "Cannot read"),
    ],
)
def test_refused_files(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ .", write(tmp_path, text))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.xlsx", "a.parquet"])
def test_absent_and_damaged_files(tmp_path, name):
    with pytest.raises(InputError, match=name):
        build_design("y ~ .", tmp_path / name)
    (tmp_path / name).write_bytes("y,é\n1,2\n".encode("utf-16"))
    with pytest.raises(InputError, match=name):
        build_design("y ~ .", tmp_path / name)


@pytest.mark.parametrize("text", ["y,a\n1,1.882\n2,2.139\n4,1.500\n", "y;a\n1,5;1,882\n2;2,139\n4;1,5\n"])
def test_three_decimals_are_decimals_where_the_file_shows_it(tmp_path, text):
    assert build_design("y ~ a", write(tmp_path, text)).rows.named[:, 1].tolist() == [1.882, 2.139, 1.5]


def test_too_many_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_COLUMNS", 2)
    with pytest.raises(InputError, match="limit of 2"):
        build_design("y ~ .", write(tmp_path, "y,a,b\n1,2,3\n"))


def test_a_misspelt_name_gets_the_nearest_match(frame, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'dose'"):
        build_design("dosse ~ .", write(tmp_path, "A title\n" + csv(frame)))


def test_letter_case_decides_between_two_matches(frame):
    frame = frame.assign(Dose=frame.dose**2)
    np.testing.assert_array_equal(build_design("y ~ Dose", frame).rows.named[:, 1], frame.Dose)
    with pytest.raises(InputError, match="no column 'DOSE'"):
        build_design("y ~ DOSE", frame)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d%b%Y"],
)
@pytest.mark.parametrize("time", ["", " %H:%M"])
def test_dates_in_any_clear_spelling(frame, spelling, time):
    dates = pd.date_range("2024-01-05", periods=24, freq="9D")
    design = build_design("y ~ dose", frame.assign(day=dates.strftime(spelling + time)), uses=("day",))
    assert design.rows.table.day.tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024", "01/03/2024"], "'01/02/2024' in row 1.*day-first or month-first"),
        (["13/01/2024", "01/13/2024", "01/03/2024"], "day-first or month-first"),
        (["2024-01-05", "2024-02-31", "2024-03-01"], "'2024-02-31' in row 1.*not a date"),
    ],
)
def test_doubtful_dates(frame, cells, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ dose", frame.assign(day=cells * 8), uses=("day",))


def test_plink_is_matched_by_id_and_its_gaps_are_filled(tmp_path):
    rng = np.random.default_rng(2)
    calls = rng.integers(0, 3, (80, 4)).astype(float)
    calls[:, 1] = calls[:, 0]
    saved = calls.copy()
    saved[3, 1] = np.nan
    ids = [f"s{i}" for i in range(80)]
    to_bed(tmp_path / "g.bed", saved, properties={"iid": ids, "sid": list("abcd")})
    order = rng.permutation(80)
    data = pd.DataFrame({"IID": np.array(ids)[order], "y": rng.normal(size=80)})
    design = build_design("y ~ .", data, candidates=tmp_path / "g.bed")
    assert design.candidates == tuple("abcd")
    np.testing.assert_allclose(design.rows.candidates.take(np.arange(4)).T, calls[order], atol=1e-4)
    np.testing.assert_allclose(
        design.encode(data[:2], tmp_path / "g.bed").candidates.take([2]).T, calls[order[:2], 2:3]
    )
    with pytest.raises(InputError, match="position"):
        build_design("y ~ .", data[["y"]], candidates=tmp_path / "g.bed")
    (tmp_path / "g.bim").unlink()
    with pytest.raises(InputError, match="PLINK"):
        build_design("y ~ .", data, candidates=tmp_path / "g.bed")


@pytest.mark.parametrize("title", ["", 'A 5" title\n'])
def test_a_quoted_header_may_have_a_line_break(title, tmp_path):
    (path := tmp_path / "t.csv").write_text(f'{title}"Body mass\n(kg)",x,y\n1,2,3\n4,5,6\n')
    table = as_table(path, "the data", ["y"])
    assert table.header.names == ["Body mass\n(kg)", "x", "y"] and table.column(0).tolist() == [1, 4]
