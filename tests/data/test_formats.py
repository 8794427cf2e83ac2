import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.io import savemat
from scipy.sparse import csc_array

from basinlab.data import limits
from basinlab.errors import InputError

X = np.array([[1.5, 0, 3], [0, -2.25, 1], [4, 0.5, 0], [0.25, 7, 2], [0, 0, 0], [6, 1, 5]])
Y = np.array([1, 0, 0, 1, 0, 1])
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
CSV = FRAME.to_csv(index=False).encode()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def mat(**variables):
    savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()


def libsvm(inputs, labels, first=1):
    pairs = ([f"{index}:{value}" for index, value in enumerate(row, first) if value] for row in inputs)
    return "".join(" ".join([f"{label:+}", *row]) + "\n" for label, row in zip(labels, pairs, strict=True))


def fann(inputs, outputs, between="\n"):
    lines = (
        between.join(" ".join(map(str, part)) for part in pair) for pair in zip(inputs, outputs, strict=True)
    )
    return f"{len(inputs)} {inputs.shape[1]} {outputs.shape[1]}\n" + "\n".join(lines)


ARFF = "% made up\n\n@RELATION r\n@attribute a real\n@ATTRIBUTE\tb\tinteger\n@attribute 'c' numeric % cm\n"
ARFF += "@attribute y {0, 1}\n@data\n"
FILES = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped(**{"d/": "", "d/t.csv": CSV, "__MACOSX/d/._t.csv": "x"}),
    "gzipped Parquet": gzip.compress(FRAME.to_parquet()),
    "ARFF": ARFF + FRAME.to_csv(index=False, header=False),
    "ARFF from Windows": (ARFF + FRAME.to_csv(index=False, header=False))
    .replace("\n", "\r\n")
    .encode("utf-16"),
    "sparse ARFF": ARFF
    + "".join("{" + ",".join(f"{i} {v:g}" for i, v in enumerate(row) if v) + "}\n" for row in FRAME.values),
    "LIBSVM": libsvm(X, Y),
    "LIBSVM from 0, with comments": "# made up\n" + libsvm(X, Y, first=0).replace("\n", " # note\n"),
    "LIBSVM in bzip2": bz2.compress(libsvm(X, Y).encode()),
    "FANN": fann(X, Y[:, None]),
    "FANN, one-hot": fann(X, np.eye(2, dtype=int)[Y]),
    "FANN, a line an example": fann(X, np.eye(2, dtype=int)[Y], " "),
    "MATLAB": mat(X=X, y=Y),
    "MATLAB workspace": mat(X=X, Xval=X + 1, n=6, about="made up", y=Y[:, None], yval=1 - Y),
    "MATLAB, examples in columns": mat(x=X.T, t=np.eye(2)[Y].T),
    "MATLAB, sparse": mat(X=csc_array(X), y=Y),
    "MATLAB, one matrix": mat(M=FRAME.values),
    "MATLAB struct": mat(set={"X": X, "y": Y.astype(bool)}),
    "MATLAB struct array": mat(set=FRAME.to_records(index=False)),
    "MATLAB cell array": mat(meas=X, species=np.array(["NA", "été"], object)[Y]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_examples(read, name):
    data = read(FILES[name])
    assert_array_equal(data.inputs, X)
    assert_array_equal(data.labels, Y)


def test_arff_types(read):
    data = read(
        "@relation r\n@attribute when date 'yyyy-MM-dd'\n@attribute doors {2,4}\n"
        "@attribute 'zone name' string\n"
        "@attribute class {1,2,3}\n@data\n2020-01-01,2,NA,1\n2020-01-02,4,'Île, nord',2\n2020-01-03,?,NA,2\n"
        "2020-01-04,4,NA,3\n"
    )
    assert data.input_names == ("doors=2", "doors=4", "zone name=NA", "zone name=Île, nord")
    assert (data.classes, data.report["gaps"]) == (("1", "2", "3"), {"doors": 1})
    assert list(data.report["left_out"]) == ["when"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    rows=st.lists(st.lists(st.sampled_from([0, 0, 1.5, -2]), min_size=4, max_size=4), min_size=1, max_size=3),
    first=st.sampled_from([0, 1]),
)
def test_a_libsvm_test_file_keeps_the_training_files_indices(read, tmp_path_factory, rows, first):
    rows = [*rows, [0, 1, 0, 0]]
    path = tmp_path_factory.getbasetemp() / "examples.t"
    path.write_text(libsvm(rows, [1] * len(rows), first))
    data = read(libsvm(X, Y, first), test_path=path)
    assert_array_equal(data.test.inputs, np.array(rows)[:, :3])
    assert ("not in the training file" in data.describe()) == any(row[3] for row in rows)


@pytest.mark.parametrize(
    "content, inputs",
    [("4 2 1\n0 5 0\n7 1 1\n3 3 0\n9 2 1\n", [4, 0, 7, 3, 9]), ("5 12:30 1\n7 13:45 0\n", [5, 7])],
    ids=["FANN", "LIBSVM"],
)
def test_a_table_that_resembles_another_format_stays_a_table(read, content, inputs):
    assert read(content, header=False).inputs[:, 0].tolist() == inputs


@pytest.mark.parametrize(
    "content, message",
    [
        (FILES["gzip"][:-12], "cannot be read as a compressed file"),
        (zipped(**{"a.csv": CSV, "b.csv": CSV}), "archive of a.csv, b.csv"),
        (ARFF + "1,2,3,0\n1,2,3\n", "ARFF file.*line 10"),
        (ARFF + "1,2,3,7\n", "ARFF file.*7"),
        ("1,2 1:3 2:4\n2 1:1\n", "LIBSVM file"),
        ("1 1:3 900000000:4\n-1 1:1\n", "past the limit"),
        (FILES["FANN"][:-2], "FANN file of 6 examples.*23 numbers follow instead of 24"),
        (FILES["MATLAB"][:200], "MATLAB file"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), "-v7"),
        (mat(healthy=X, ill=X[:4]), r"healthy \(6, 3\), ill \(4, 3\)"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_cannot_be_read_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_layout_keys_do_not_apply_to_a_format_with_a_layout_of_its_own(read):
    with pytest.raises(InputError, match=r"data\.skip does not apply to a FANN file"):
        read(FILES["FANN"], skip=1)


def test_the_size_limit_holds_for_the_unpacked_file(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacked, is past the limit"):
        read(gzip.compress(CSV * 100))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_na_is_a_value_where_the_source_has_nulls_of_its_own(read, make, dtype):
    frame = pd.DataFrame(
        {"zone": pd.Series(["NA", "EU", None, "?", "null", "NA"], dtype=dtype), "y": [0, 1] * 3}
    )
    for data in (make(given=frame), read(frame.to_parquet())):
        assert data.input_names == ("zone=?", "zone=EU", "zone=NA", "zone=null")
        assert data.report["gaps"] == {"zone": 1}
    assert make(given=frame, missing="?").report["gaps"] == {"zone": 2}


def test_na_among_stored_numbers_is_a_gap_but_alone_it_is_a_value(make, tmp_path):
    frame = pd.DataFrame(
        {"x": ["1.5", "NA", "2.5", "4"], "zone": ["NA", "EU", "EU", "NA"], "y": [0, 1, 1, 0]}
    )
    frame.iloc[[0, 3]].to_parquet(tmp_path / "test")
    data = make(given=frame, test_path=tmp_path / "test", standardize=False)
    assert data.inputs[:, 0].tolist() == [1.5, 2.5, 4]
    assert data.test.inputs.tolist() == [[1.5, 0, 1], [4, 0, 1]]
    assert make(given=(X, ["NA", "EU"] * 3)).classes == ("EU", "NA")


@pytest.mark.parametrize("name", ["récolte.csv", "fruit (1).csv", "run#2[a].csv", "~old.csv", "~/t.csv"])
def test_paths_are_taken_as_typed(make, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / name.removeprefix("~/")).write_bytes(CSV)
    assert_array_equal(make(path=name, test_path=name, standardize=False).test.inputs, X)


@pytest.mark.parametrize(
    "name", ["durée", "dure\u0301e", "mass [kg]", "x[0]", "~x", "#rooms", "# of rooms", "#"]
)
def test_column_names_are_taken_as_typed(read, name):
    data = read(name.encode() + CSV[1:], target=name, features="b", task="regression")
    assert_array_equal(np.hstack([data.targets, data.inputs]), X[:, :2])
