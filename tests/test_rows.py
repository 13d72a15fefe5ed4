import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import jaxenc as je
from jaxenc.data.factors import Factor
from jaxenc.data.rows import load_rows
from jaxenc.data.wide import to_long

GROUPS = ["low dose", "é", "NA", "R&D", "é"]
VALUES = [1.5, -2.25, 1234.5, 1e-12, 0.123456789012345]
CLEAN = "g,y\n" + "".join(f"{g},{y}\n" for g, y in zip(GROUPS, VALUES, strict=True))
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


def labels(factor):
    return [factor.levels[code] for code in factor.codes]


def load(data):
    return load_rows(data, numbers=["y"], factors=["g"])


def assert_clean(data):
    rows = load(data)
    assert (labels(rows["g"]), rows["y"].tolist(), rows.dropped) == (GROUPS, VALUES, 0)
    assert rows["g"].levels == ("low dose", "NA", "R&D", "é")


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "semicolons and points": CLEAN.replace(",", ";"),
    "thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Study 1\n\n" + CLEAN,
    "padded title": "Study 1;\n" + EUROPEAN,
    "title as wide as the data": "Study 1, spring\n" + CLEAN,
    "wider title": "Smith, Jones, and Lee\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n "),
    "spaces before quotes": CLEAN.replace(",1.5", ', "1.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header in capitals": CLEAN.replace("g,y", "G,Y"),
    "repeated header": CLEAN.replace("NA,", "g,y\nNA,"),
    "typeset minus": CLEAN.replace("-2", "\u22122"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "inch marks": CLEAN.replace("\n", ',5" nail\n'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_files_as_people_save_them(form, write):
    assert_clean(write(SAVED_AS[form]))


@pytest.mark.parametrize("form", ["decimal commas", "title", "padded title", "tabs"])
def test_the_header_is_found_without_knowing_the_names(form, write):
    assert_clean(je.read(write(SAVED_AS[form])))


@pytest.mark.parametrize("marks", [",.", ";,", "\t.", " ."])
def test_r_quotes_its_labels_but_not_a_missing_one(marks, write):
    text = '"","g","y"\n"1","NA",1.5\n"2",NA,2\n"3","DNA ""x""",NA\n"4","DNA",-1e-04\n'
    rows = load(write(text.translate(str.maketrans(",.", marks))))
    assert (labels(rows["g"]), rows["y"].tolist(), rows.dropped) == (["NA", "DNA"], [1.5, -1e-4], 2)


def test_a_quoted_header_does_not_make_na_missing(write):
    assert_clean(write(CLEAN.replace("g,y", '"g","y"')))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding, write):
    path = write(CLEAN, encoding)
    with pytest.raises(je.InputError, match=r"not UTF-8.*encoding"):
        load(path)
    assert_clean(je.read(path, encoding=encoding))


@pytest.mark.parametrize(
    ("text", "if_point", "if_comma"),
    [
        ("g;y\na;1.234\nb;20\n", 1.234, 1234),
        ("g;y\na;1,234\nb;20\n", 1234, 1.234),
        ('g,y\na,"1,234"\nb,20\n', 1234, 1.234),
    ],
)
def test_ambiguous_numbers_are_not_guessed(text, if_point, if_comma, write):
    path = write(text)
    with pytest.raises(je.InputError, match=r"'y', row 1 .*'1.234'.*decimal"):
        load(path)
    assert load(je.read(path, decimal="."))["y"][0] == if_point
    assert load(je.read(path, decimal=","))["y"][0] == if_comma


def test_other_cells_can_vouch_for_a_decimal_mark_but_not_for_thousands(write):
    assert load(write("g;x;y\na;0,5;1,234\n"))["y"][0] == 1.234
    for text in ("g;x;y\na;0,5;1.234\n", "g\ty\na\t1.234\nb\t2,5\n"):
        with pytest.raises(je.InputError, match="thousands"):
            load(write(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\ng,y\na,1\n\nb,inf\n", r"'y', row 2 \(line 6 of data.csv\).*'inf'.*infinite"),
        ("g,y\na,1\nb,12 kg\n", r"'y', row 2 .*'12 kg'.*not a number"),
        ("g,y\nMale,1\nmale,2\n", r"'g', row 2 .*'male'.*case.*'Male'"),
        ("g,y\na,1\nb,2,5\n", "Line 3 .* more values"),
        ("g,y\n" + "a,1\n" * 200 + "b,2,5\n", "Line 202 .* more values"),
        ('y,g\n1,a\n2,"b\n3,b\n', "line 3 is never closed"),
        ("g,y\na,1\nb,2\nTotal,3\n", "'Total'.*sums up"),
        ("g,y\na,1\n,2\nb,3\n,4\n,5\n", "'g', row 1 .*merged cells"),
        ("g,yy\na,1\n", "no column 'y'.*Did you mean yy"),
        ("g,y,y\na,1,2\n", "2 columns .* 'y'"),
        ("g,y\n", "no rows"),
        ("g,y\na,\n", "'y' in 1"),
        ("", "empty"),
    ],
    ids=range(13),
)
def test_faulty_files_are_refused_by_cause(text, message, write):
    with pytest.raises(je.InputError, match=message):
        load(write(text))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta", "feather"])
def test_missing_and_damaged_files(suffix, tmp_path):
    path = tmp_path / f"data.{suffix}"
    with pytest.raises(je.InputError, match="no file"):
        load(path)
    path.write_text(CLEAN, "utf-8")
    with pytest.raises(je.InputError, match="cannot be read"):
        load(path)


@pytest.mark.parametrize("count", [-1, 2.5])
def test_counts_are_whole_and_not_negative(count):
    with pytest.raises(je.InputError, match=rf"'n', row 2 holds {count}.*not a count"):
        load_rows({"n": [3, count]}, counts=["n"])


def test_incomplete_rows_are_dropped_and_counted(write):
    rows = load(write("g,y,z\na,1,\n,2,u\nb,,u\nc,NA,u\nNA,3,v\n  ,4,u\n"))
    assert (rows.n, rows.dropped, rows["g"].levels) == (2, 4, ("a", "NA"))
    assert "'NA' in column 'g' is taken as a level" in rows.notices[0]
    assert (rows.factor("z").levels, rows.factor("z").codes.tolist()) == (("v",), [-1, 0])


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["1", "1.0", "10", "0.50", "2", "NA"], ("0.5", "1", "2", "10")),
        ([1, 1.0, None, float("nan"), -0.0, 0], ("0", "1")),
        (np.array([0.1, 2], np.float32), ("0.1", "2")),
        (["g10", "g2", " g2 ", 1, 1.0], ("1", "g2", "g10")),
        ([2**60, 2**60 + 1], (str(2**60), str(2**60 + 1))),
        (np.array([2**60, 2**60 + 1]), (str(2**60), str(2**60 + 1))),
        (["None", "1", "2"], ("1", "2", "None")),
        ([True, False, None], ("False", "True")),
    ],
)
def test_levels_are_canonical(cells, levels):
    for column in (cells, cells[::-1]):
        assert load_rows({"g": column}, factors=["g"])["g"].levels == levels


def test_a_predictor_is_a_factor_only_if_it_holds_labels():
    data = {"x": ["1", "2", "3"], "g": ["a", "b", "1"], "c": pd.Categorical([1, 2, 1])}
    rows = load_rows(pd.DataFrame(data), either=data)
    assert [isinstance(rows[name], Factor) for name in data] == [False, True, True]
    with pytest.raises(je.InputError, match=r"row 3.*C\(x\)"):
        load_rows({"x": ["1", "2", "3o"]}, either=["x"])


@pytest.mark.parametrize(
    "frame",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pd.DataFrame(data).astype({"g": "category"}),
        lambda data: pd.DataFrame(data).to_records(),
        lambda data: {name: np.array(column) for name, column in data.items()},
    ],
)
def test_frames_and_mappings(frame):
    assert_clean(frame({"g": GROUPS, "y": VALUES}))
    rows = load(frame({"g": ["a", None, "b"], "y": [1.0, 2.0, None]}))
    assert (rows.n, rows.dropped, rows["g"].levels) == (1, 2, ("a",))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"g": [1, 2], "y": [1]}, "equally many"),
        ({"g": "ab", "y": [1, 2]}, "flat list"),
        ({"g": [1, 2], "y": np.eye(2)}, "flat list"),
        ([1, 2], "a list; give"),
    ],
)
def test_other_data_are_refused(data, message):
    with pytest.raises(je.InputError, match=message):
        load(data)


def test_files_need_no_pandas_and_pandas_needs_no_arrow(tmp_path):
    frame = pd.DataFrame({"g": GROUPS, "y": VALUES})
    frame.to_excel(tmp_path / "data.xlsx")
    pyreadstat.write_sav(frame, tmp_path / "data.sav")
    script = """
import sys; sys.modules["pyarrow"] = None
from jaxenc.data.rows import load_rows
for path in ("data.xlsx", "data.sav"):
    assert load_rows(path, numbers=["y"], factors=["g"]).n == 5
assert "pandas" not in sys.modules
import pandas
assert load_rows(pandas.DataFrame({"g": ["a", None]}), factors=["g"]).dropped == 1
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_parquet(tmp_path):
    pl.DataFrame({"g": GROUPS, "y": VALUES}).write_parquet(tmp_path / "data [1].parquet")
    assert_clean(tmp_path / "data [1].parquet")


def test_workbooks_keep_every_digit_and_their_row_numbers(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="blank")
        pd.DataFrame({"notes": ["g is the group"]}).to_excel(book, sheet_name="cover")
        pd.DataFrame({"g": GROUPS, "y": VALUES}).to_excel(book, sheet_name="one", startrow=2)
        book.sheets["one"]["A1"] = "A title"
        faulty = pd.DataFrame({"g": ["a", "b"], "y": [1, "two"]})
        faulty.to_excel(book, sheet_name="two", startrow=3, index=False)
    assert_clean(path)
    for sheet in ("two", 4):
        with pytest.raises(je.InputError, match=r"line 6 .*'two'"):
            load(je.read(path, sheet=sheet))
    with pytest.raises(je.InputError, match=r"no sheet 'three'.*one"):
        je.read(path, sheet="three")


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_user_missing_values(suffix, tmp_path):
    path = tmp_path / f"data.{suffix}"
    names = {"g": {1: "control", 2: "treated"}, "y": {1: "never"}}
    if suffix == "sav":
        frame = pd.DataFrame({"g": [2, 1, 1], "y": [1, 3, 99]})
        pyreadstat.write_sav(frame, path, variable_value_labels=names, missing_ranges={"y": [99]})
    else:
        frame = pd.DataFrame({"g": [2, 1, 1], "y": [1, 3, "a"]})
        missing = {"y": ["a"]}
        pyreadstat.write_dta(frame, path, variable_value_labels=names, missing_user_values=missing)
    rows = load_rows(path, either=["g", "y"])
    assert labels(rows["g"]) == ["treated", "control"]
    assert (rows["y"].tolist(), rows.dropped) == ([1, 3], 1)


def test_wide_data_become_long(write):
    long = to_long(write("age;first;second\n30;1,5;2\n40;3;\n"), ["first", "second"])
    rows = load_rows(long, numbers=["value", "age"], factors=["row", "column"])
    assert (rows["value"].tolist(), rows["age"].tolist()) == ([1.5, 2, 3], [30, 30, 40])
    assert labels(rows["row"]) == ["1", "1", "2"]
    assert (labels(rows["column"]), rows.dropped) == (["first", "second", "first"], 1)


def test_a_code_that_was_not_declared_missing_is_pointed_out(tmp_path):
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [1.0, 2, 3, 4, 5, -99]})
    labels = {"y": {1: "never", 5: "always", -99: "refused", 99: "absent"}}
    pyreadstat.write_sav(frame, tmp_path / "survey.sav", variable_value_labels=labels)
    (notice,) = load(tmp_path / "survey.sav").notices
    assert "-99 in column 'y', labelled 'refused'" in notice
