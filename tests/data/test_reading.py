import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from basinlab.data import limits
from basinlab.data.reading import delimited, parsing
from basinlab.data.reading import rows as row_reading
from basinlab.errors import InputError

NAMES = ["größe", "mass", "site", "kind"]
ROWS = [
    [1.5, 3750, "Île", "b"],
    [-0.25, 950, "north", "a"],
    [2.125, 4100, "Île", "a"],
    [0.5, 3200, "north", "b"],
    [7.0, 12500, "north", "a"],
    [3.75, 800, "Île", "b"],
]
INPUTS = [[size, mass, site == "north", site == "Île"] for size, mass, site, _ in ROWS]


def text(separator=",", end="\n", cell=str, rows=(NAMES, *ROWS)):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def german(value):
    return value if isinstance(value, str) else f"{value:,}".translate(str.maketrans(",.", ".,"))


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


FRAME = pd.DataFrame(ROWS, columns=NAMES)
SAVINGS = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "aligned": text(" ", cell=lambda value: f"{value:>8}"),
    "spaces and tabs": text(" \t "),
    "space after comma": text(", "),
    "decimal commas, thousands points": text(";", cell=german),
    "decimal commas, spaces": text(" ", cell=german),
    "decimal commas, quoted": text(cell=lambda value: f'"{german(value)}"'),
    "thousands commas": text(cell=lambda value: value if isinstance(value, str) else f'"{value:,}"'),
    "unicode minus": text().replace("-", "−"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "empty rows": "\n" + text(end="\n\n,,,\n"),
    "trailing separators": text(end=",\n"),
    "trailing separators below the header": text(rows=[NAMES]) + text(end=",\n", rows=ROWS),
    "title": "Birds, 2024\n\n" + text(),
    "padded title": "Birds;;;\n;;;\n" + text(";"),
    "title of four words": "Birds of the north\n" + text(" "),
    "comments": "# made by a script\n# 6 4\n" + text(),
    "header in a comment": "# " + text(" "),
    "sep line": "sep=;\n" + text(";"),
    "utf-8 bom": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "cp1252": text(";").encode("cp1252"),
    "combining accents": text().replace("Île", "I\u0302le", 1).replace("ö", "o\u0308"),
    "pandas index": FRAME.to_csv(),
    "R's write.table": text(" ", rows=[NAMES, *([f'"{n + 1}"', *row] for n, row in enumerate(ROWS))]),
    "xlsx": workbook(notes=[["Read me"]], data=[["Birds"], [], *([None, *row] for row in (NAMES, *ROWS))]),
    "xlsx, numbers as text": workbook(data=[list(map(german, row)) for row in (NAMES, *ROWS)]),
    "parquet": saved(FRAME.to_parquet),
    "npz": saved(lambda file: np.savez(file, **{name: FRAME[name].tolist() for name in NAMES})),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_clean_files_data(read, saving):
    data = read(SAVINGS[saving])
    assert data.inputs.tolist() == INPUTS
    assert data.labels.tolist() == [1, 0, 0, 1, 0, 1]
    assert data.input_names == ("größe", "mass", "site=north", "site=Île")
    assert data.digest == read(text()).digest


@pytest.mark.parametrize("title", ["", "Birds\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
def test_a_first_row_of_data_is_kept(read, separator, title):
    assert read(title + text(separator, rows=ROWS)).inputs.tolist() == INPUTS


def test_frames_and_arrays_give_the_files_data(read, make):
    clean = read(text(), standardize=True)
    for frame in (FRAME, FRAME.convert_dtypes(), FRAME.astype({"site": "category"}), FRAME.astype(object)):
        assert make(given=frame).digest == clean.digest
    x, y = np.array(INPUTS), FRAME.kind.tolist()
    for data in (make(given=(x, y)), read(saved(lambda file: np.savez(file, X=x, y=y)), standardize=True)):
        assert_array_equal(data.inputs, clean.inputs)
        assert_array_equal(data.targets, clean.targets)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    rows=st.integers(2, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.floats(-1e12, 1e12), min_size=width, max_size=width), min_size=2, max_size=8
        )
    ),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    header=st.booleans(),
)
def test_numbers_come_back_bit_for_bit_or_the_reader_asks(read, rows, form, header):
    separator, mark = form
    names = [[f"c{index}" for index in range(len(rows[0]))]] if header else []
    content = text(separator, cell=lambda value: str(value).replace(".", mark), rows=names + rows)
    try:
        data = read(content, task="regression", target=-1, features=list(range(len(rows[0]) - 1)))
    except InputError as error:
        assert any(cause in str(error) for cause in ("data.header", "data.decimal", "sums up"))
    else:
        assert np.hstack([data.inputs, data.targets]).tolist() == rows


def test_lines_are_counted_across_chunks(read, monkeypatch):
    monkeypatch.setattr(row_reading, "_CHUNK", 50)
    monkeypatch.setattr(delimited, "_BLOCK", 500)
    rows = [[row / 7, row % 2] for row in range(500)]
    assert read(text(rows=rows)).inputs[:, 0].tolist() == [row[0] for row in rows]
    with pytest.raises(InputError, match="line 501, column 'column0': 'x' is not a number"):
        read(text(rows=[*rows, ["x", 1]]))
    assert read(text(rows=rows) + "  \n").inputs[:, 0].tolist() == [row[0] for row in rows]
    with pytest.raises(InputError, match="line 501, column 2"):
        read(text(rows=[*rows, [1, 1, 1]]))


def test_text_with_blanks_stays_in_its_cell(read):
    rows = [[18.0, 8, '"ford torino 500"'], [15.5, 4, '"vw, 2 doors"'], [16.1, 6, '"amc rebel"']]
    data = read("".join(f"{a}   {b}\t{c}\n" for a, b, c in rows), target=0)
    assert (data.inputs.tolist(), list(data.report["left_out"])) == ([[8], [4], [6]], ["column2"])
    for separator in ("\t", "   "):
        rows = [["group", "y"], ["Group 1", 0.5], ["Group 2", 0.7], ["Group 1", 0.1]]
        assert read(text(separator, rows=rows)).input_names == ("group=Group 1", "group=Group 2")


@pytest.mark.parametrize(
    "content, message",
    [
        (text().replace(",4100", ""), r"line 4, column 3 .* 3 cells where the others have 4"),
        (text().replace(",4100", ",4,100"), r"line 4, column 4 .* 5 cells"),
        (text(rows=ROWS).replace(",3750", ""), "line 1, column 3"),
        (text().replace(",site", ""), "line 1, column 3"),
        (text().replace("4100", "41OO"), "line 4, column 'mass': '41OO' is not a number"),
        (text().replace("4100", "1e999"), "line 4, column 'mass': the number is infinite"),
        (text().replace("950,north", '950,"north'), "line 3: a quoted cell"),
        (text(";").replace("0.5", "0,5"), "line 5, column 'größe': '0,5' has another decimal mark"),
        (text() + text(), "line 8, column 'größe'"),
        (text() + "14.625,25300,Total,\n", "line 8.*sums up"),
        ("x,y\n5%,1.5\n7%,2.5\n9%,0.5\n", "line 2, column 'x': '5%' is a number with a unit"),
        ("x,y\n3.5-,1.5\n1.5,2.5\n2.5-,0.5\n7.5-,0.1\n", "line 2, column 'x': '3.5-' .* a sign attached"),
        ("x,y\n", "no rows of data"),
        ("", "no rows"),
        (bytes(range(256)), "is not text"),
        (SAVINGS["xlsx"][:900], "cannot be read"),
        (SAVINGS["parquet"][:900], "cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), "save it as .xlsx"),
        (saved(lambda file: np.savez(file, x=np.array([{}, {}]), y=[0, 1])), "cannot be read"),
        (saved(lambda file: np.savez(file, x=[1, 2, 3], y=[0, 1])), r"x \(3,\), y \(2,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_malformed_file_is_refused_with_the_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content, key, answers",
    [
        ("n,2019,2020\na,5.5,1.5\nb,6.5,2.5\n", "header", {True: [1.5, 2.5], False: [2020, 1.5, 2.5]}),
        (
            "0,1,2\n.1,.2,.3\n.4,.1,.6\n.3,.9,.7\n",
            "header",
            {True: [0.3, 0.6, 0.7], False: [2, 0.3, 0.6, 0.7]},
        ),
        ("a;x;y\n1;5;1,234\n2;3;12,500\n", "decimal", {"comma": [1.234, 12.5], "point": [1234, 12500]}),
        ("a;x;y\n1;5;1.234\n2;3;12.500\n", "decimal", {"point": [1.234, 12.5], "comma": [1234, 12500]}),
        (workbook(s=[["a", "x", "y"], [1, 1.125, "1,234"]]), "decimal", {"comma": [1.234], "point": [1234]}),
        (workbook(a=[[5, 3, 1], [2, 1, 2]], b=[[5, 3, 7], [2, 1, 8]]), "sheet", {"A": [1, 2], 2: [7, 8]}),
    ],
    ids=["years", "positions", "commas", "points", "sheet text", "sheets"],
)
def test_an_ambiguous_file_asks_and_the_key_settles_it(read, content, key, answers):
    with pytest.raises(InputError, match=f"data.{key}"):
        read(content, task="regression", features=1)
    for answer, targets in answers.items():
        assert read(content, task="regression", features=1, **{key: answer}).targets[:, 0].tolist() == targets


MEASURED = np.random.default_rng(0).uniform(0, 40, (30, 6)).round(2)


@pytest.mark.parametrize(
    "names",
    [
        [1, 2],
        [10, 20, 30],
        [3, 17, 8],
        [5.25, 6.75, 8.25, 9.75],
        [1.25, 3.75, 11.25],
        [4.25, 6.75, 9.15, 20.05, 21.35, 33.35],
    ],
    ids=str,
)
def test_numbers_within_the_datas_range_may_be_names(read, names):
    rows = MEASURED[:, : len(names)]
    content = text(rows=[names, *rows.tolist()])
    with pytest.raises(InputError, match=r"data\.header"):
        read(content)
    assert read(content, header=True).inputs.tolist() == rows[:, :-1].tolist()


@pytest.mark.parametrize("corner, label", [("", "{}"), ("sample", "S{}"), ("day", "2024-01-{:02}")])
def test_the_corner_above_row_labels_raises_a_doubt(read, corner, label):
    rows = [[label.format(number + 1), *row] for number, row in enumerate(MEASURED[:, :2].tolist())]
    assert len(read(text(rows=rows), features=1).inputs) == 30
    with pytest.raises(InputError, match=r"data\.header"):
        read(text(rows=[[corner, 21.35, 7.25], *rows]), features=1)


def test_numbers_that_the_file_marks_as_text_are_names(read):
    names, rows = ["21.35", "7.25"], MEASURED[:, :2].tolist()
    book = openpyxl.load_workbook(io.BytesIO(workbook(s=[[21.35, 7.25], *rows])))
    assert len(read(saved(book.save)).inputs) == 31
    for cell in book["s"][1]:
        cell.font = openpyxl.styles.Font(bold=True)
    for content in ('"21.35","7.25"\n' + text(rows=rows), workbook(s=[names, *rows]), saved(book.save)):
        assert (read(content).input_names, len(read(content).inputs)) == (("21.35",), 30)
    assert len(read(text(cell='"{}"'.format, rows=rows)).inputs) == 30


def test_tables_without_a_header_are_seldom_questioned(read):
    rng, asked = np.random.default_rng(1), 0
    for _ in range(100):
        columns = [rng.normal(5, 3, 40).round(rng.integers(3)) for _ in range(rng.integers(2, 8))]
        content = text("\t", cell="{:g}".format, rows=np.transpose(columns))
        try:
            assert len(read(content, task="regression", features=0, target=1).inputs) == 40
        except InputError:
            asked += 1
    assert asked <= 1


def test_a_stored_number_is_not_read_as_a_typed_thousand(read):
    data = read(workbook(s=[["x", "y"], [1.234, "0,5"], [2.345, "1,5"]]), task="regression")
    assert np.hstack([data.inputs, data.targets]).tolist() == [[1.234, 0.5], [2.345, 1.5]]


def test_a_preamble_is_refused_with_the_skip_that_passes_it(read):
    content = "Rows 3\nCertified values follow\nB0 -0.26 0.23\n\nData: y x\n0.1 0.2\n3.8 3.4\n1.1 1.2\n"
    with pytest.raises(InputError, match=r"data\.skip=5"):
        read(content)
    assert read(content, skip=5, target=0).inputs.tolist() == [[0.2], [3.4], [1.2]]


def test_a_wide_table_is_found_under_a_long_preamble(read):
    rows = np.random.default_rng(0).normal(size=(50, 200))
    content = "key,value\n" * 40 + text(rows=[[f"c{index}" for index in range(200)], *rows.tolist()])
    assert_array_equal(read(content).inputs, rows[:, :-1])


def test_one_column(read):
    assert read("x\n1.5\n2.5\n\n3.5\n4.5\n", lags=1, task="regression").targets.tolist() == [[2.5], [4.5]]
    with pytest.raises(InputError, match=r"data\.decimal"):
        read("x\n1,5\n2,5\n3,7\n4,1\n", lags=1)
    assert read("x\n1,5\n2,5\n3,7\n", lags=1, decimal="comma").targets.tolist() == [[2.5], [3.7]]


@pytest.mark.parametrize("title", ["", "Level, m\n"])
@pytest.mark.parametrize(
    "lines", ["4,1 3,7 12,25 5,5", "4,99 12,95 7,49", "4,5 3,0 2,5 4,0", "36,1 36,3 36,2"]
)
def test_a_lone_column_of_decimal_commas_is_not_split(read, title, lines):
    content = title + "\n".join(lines.split())
    with pytest.raises(InputError, match=r"data\.decimal"):
        read(content, task="regression")
    numbers = [float(line.replace(",", ".")) for line in lines.split()]
    assert read(content, lags=1, decimal="comma", task="regression").targets[:, 0].tolist() == numbers[1:]


@pytest.mark.parametrize(
    "rows",
    [
        [[4, 10], [7, 3], [2, 25]],
        [[4, -1], [7, 1], [2, 1]],
        [[14, 0], [7, 1], [22, 1]],
        [[1990 + 2 * row, 11 + 7 * row % 9] for row in range(10)],
        [[row * row, row % 3] for row in range(2, 9)],
    ],
    ids=["closing zero", "sign", "two classes", "years", "three classes"],
)
def test_two_columns_of_whole_numbers_that_cannot_be_decimals_need_no_key(read, rows):
    data = read(text(rows=rows), task="regression", features=0)
    assert np.hstack([data.inputs, data.targets]).tolist() == rows


@pytest.mark.parametrize("title", ["Weights of birds, May\n", "Run 5, 2024\n\n"])
def test_a_titles_comma_does_not_make_commas_the_separator(read, title):
    content = title + "kind size\nu 1,8\nu 2,7\nv 1,2\nu 2,5\n"
    for each in (content, content.replace("kind size\n", "")):
        with pytest.raises(InputError, match=r"data\.decimal"):
            read(each, task="regression")
    assert read(content, decimal="comma", skip=1).targets[:, 0].tolist() == [1.8, 2.7, 1.2, 2.5]


CELLS = ["1", "-2.5", "+.5", "3.", "1e3", "1.234", "1,234", "2,5", "7,", "1,e2", "inf", "nAn", "NA", "", " "]
CELLS += [" 4 ", "u", '"v"', '"1,5"', '"a""b"', '"u', '"u"v', ' "w"', '"x\ny"', "0x1", "1_0", "−1", "1 000"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    lines=st.lists(
        st.lists(st.sampled_from(CELLS), min_size=3, max_size=3) | st.lists(st.just(""), max_size=4),
        max_size=2,
    ),
    form=st.sampled_from([",.", ";.", ";,", "\t,", "|.", " .", " ,"]),
    whole=st.booleans(),
)
def test_the_quick_readers_agree_with_the_general_ones(read, lines, form, whole):
    rows = (MEASURED[:, :3].round().astype(int) if whole else MEASURED[:, :3]).tolist() * 2
    content = text(form[0], cell=lambda value: str(value).replace(".", form[1]), rows=["abc", *rows])
    content += text(form[0], rows=[*lines, [1, 2, 3]])

    def outcome():
        try:
            data = read(content, task="regression")
        except InputError as error:
            return str(error)
        return data.digest, data.report

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited.TextFile, "regular_columns", lambda *_: None)
        patch.setattr(parsing.PlainNumbers, "of", lambda *_: None)
        assert outcome() == quick


def test_a_decimal_comma_does_not_pass_for_a_separator(read):
    assert read("Run 5, May\nx;y\nu;7,6\nv;-2,4\nv;8,3\n").targets[:, 0].tolist() == [7.6, -2.4, 8.3]
    content = "u 1,8\nu 2,7\nu 1,2\nu 2,5\n"
    with pytest.raises(InputError, match=r"data\.decimal"):
        read(content)
    for decimal, targets in {"comma": [1.8, 2.7, 1.2, 2.5], "point": [8, 7, 2, 5]}.items():
        data = read(content, decimal=decimal, task="regression", features=0)
        assert data.targets[:, 0].tolist() == targets


def test_gaps(read):
    content = "x,zone,y\n1.5,EU,+\n***,EU,-\n?,NA,+\n-999.0,None,-\n2.5,NA,-\n3.5,None,+\n"
    data = read(content, missing=-999, drop="zone")
    assert (data.inputs[:, 0].tolist(), data.report["gaps"]) == ([1.5, 2.5, 3.5], {"x": 3})
    assert read(content, drop="x").input_names == ("zone=EU", "zone=None")
    assert read(content, drop="x", missing=[]).input_names == ("zone=EU", "zone=NA", "zone=None")


def test_paths_keys_and_limits(make, read, tmp_path, monkeypatch):
    for path, message in [(tmp_path / "no.csv", "does not exist"), (tmp_path, "is a folder")]:
        with pytest.raises(InputError, match=message):
            make(path=path)
    with pytest.raises(InputError, match=r"data\.skip does not apply to a Parquet"):
        read(SAVINGS["parquet"], skip=1)
    monkeypatch.setattr(limits, "MAX_VALUES", 20)
    for saving in ("crlf", "xlsx", "parquet"):
        with pytest.raises(InputError, match="limit of 20 values"):
            read(SAVINGS[saving])
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000"):
        read(text() * 10)
    packed = saved(lambda file: np.savez_compressed(file, x=np.zeros(1000)))
    assert len(packed) < 1000 < zipfile.ZipFile(io.BytesIO(packed)).infolist()[0].file_size
    with pytest.raises(InputError, match="unpacked"):
        read(packed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["ç", "€", "Ä", "½", "°C"])
def test_a_label_that_looks_like_no_language_is_read_as_it_was_written(read, label, encoding):
    rows = [f"0.{n:03};-{n + 1}.25e-08;{label if n % 4 else 'a'}\n" for n in range(20)]
    assert read("".join(["x;y;c\n", *rows]).encode(encoding)).classes == ("a", label)


def test_a_pair_keeps_the_categories_of_its_dataframe(make):
    x = pd.DataFrame({"mass": [1.5, 2.5, 0.5, 4.0], "site": pd.Categorical([70, 10, 20, 10])})
    data = make(given=(x, [0.1, 0.2, 0.3, 0.5]), standardize=False)
    assert data.input_names == ("mass", "site=10", "site=20", "site=70")
    assert data.inputs[:, 1:].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert (data.encode(x) == data.inputs).all()


def test_a_dataframe_of_booleans_is_encoded_as_it_was_trained_on(make):
    x = pd.get_dummies(pd.Series(list("abca")))
    data = make(given=(x, [0.1, 0.2, 0.3, 0.5]), standardize=False)
    assert (data.encode(x) == x.to_numpy()).all() and data.encode(x[1:2]).tolist() == [[0, 1, 0]]
