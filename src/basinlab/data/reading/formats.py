"""Reads the file formats of other machine-learning tools: Weka's ARFF, LIBSVM, FANN and MATLAB."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from basinlab.data.limits import check_values
from basinlab.data.reading.arrays import archive_table, array_columns, named_pair, pair_table
from basinlab.data.spec import DataSpec
from basinlab.data.table import RawTable, listing
from basinlab.errors import InputError

is_arff = re.compile(rb"(?:\s|%.*)*+@relation\s", re.IGNORECASE).match

_NUMBER = rb"[-+]?(?:[0-9.]+(?:e[-+]?\d+)?|nan|inf)"
_LABEL = rb"%b(?:,\d+)*" % _NUMBER  # a list of labels is recognized only so that it can be refused
# A LIBSVM file begins with any number of comments and examples without features, followed by a whole line of
# index:value pairs.
is_libsvm = re.compile(
    rb"(?:\s|#.*|%b[ \t]*\n)*+%b(?:[ \t]+(?:\d+|qid):%b)++[ \t]*(?:[#\n]|\Z)" % (_LABEL, _LABEL, _NUMBER),
    re.IGNORECASE,
).match

_ATTRIBUTE = re.compile(
    r"""^[ \t]*@attribute[ \t]+('.*?'|".*?"|[^\s{]+)[ \t]*(\{.*\}|\w+).*""", re.IGNORECASE | re.MULTILINE
)
# liac-arff has no date type, and it truncates the values of an integer attribute, which Weka does not.
_ARFF_TYPES = {"date": "string", "integer": "numeric"}


def arff_table(utf8: bytes, spec: DataSpec, origin: str) -> RawTable:
    """Reads a dense or sparse ARFF file. Nominal attributes are categories, even if they are numbers."""
    import arff
    import pandas as pd

    from basinlab.data.reading.frames import frame_table

    text, width = _ATTRIBUTE.subn(
        lambda found: f"@attribute {found[1]} {_ARFF_TYPES.get(found[2].lower(), found[2])}", utf8.decode()
    )
    check_values(text.count("\n") - width, width, origin)  # a sparse file is small until it is read
    content = arff.load(io.StringIO(text))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    nominal = {name: "category" for name, kind in content["attributes"] if isinstance(kind, list)}
    return frame_table(frame.astype(nominal), origin, spec.missing)


def libsvm_table(utf8: bytes, spec: DataSpec, origin: str) -> RawTable:
    """Reads a LIBSVM (SVMlight) file. Each input is named by its index, which counts from 0 or 1."""
    from sklearn.datasets import load_svmlight_file

    # Left to guess the first index of each file, scikit-learn could shift a test file's features by one.
    inputs, labels = load_svmlight_file(io.BytesIO(utf8), zero_based=True)
    check_values(len(labels), inputs.shape[1], origin)
    first = 0 if 0 in inputs.indices else 1
    names = [f"x{index}" for index in range(first, inputs.shape[1])]
    columns = (
        *array_columns(inputs[:, first:].toarray(), names, spec.missing),
        *array_columns(labels, ["y"], spec.missing),
    )
    inputs_at = tuple(range(len(names)))
    return RawTable(origin, columns, named=False, inputs=inputs_at, targets=(len(names),), sparse=True)


def is_fann(utf8: bytes) -> bool:
    """Returns whether the first line counts examples, inputs and outputs, and the next lines match it."""
    if not (counts := re.match(rb"\s*(\d+)[ \t]+([1-9]\d*)[ \t]+([1-9]\d*)[ \t]*\n", utf8)):
        return False
    examples, inputs, outputs = map(int, counts.groups())
    lines = filter(None, map(bytes.split, io.BytesIO(utf8)))
    widths = [len(line) for line in islice(lines, 1, 3)]
    if widths == [3, 3]:  # a plain table of three columns begins in the same way
        return inputs == outputs == 3 and len(utf8.split()) == 3 + 6 * examples
    return widths in ([inputs, outputs], [inputs + outputs] * 2)


def fann_table(utf8: bytes, spec: DataSpec, origin: str) -> RawTable:
    """Reads a FANN training file: three counts, and then the inputs and outputs of each example."""
    words = utf8.decode().split()
    examples, inputs, outputs = map(int, words[:3])
    if len(words) - 3 != examples * (inputs + outputs):
        raise InputError(
            f"{origin} begins as a FANN file of {examples} examples with {inputs} inputs and {outputs} "
            f"outputs, but {len(words) - 3} numbers follow instead of {examples * (inputs + outputs)}"
        )
    values = np.array(words[3:], dtype=float).reshape(examples, inputs + outputs)
    return pair_table(values[:, :inputs], values[:, inputs:], origin, spec.missing)


def matlab_table(raw: bytes, spec: DataSpec, origin: str) -> RawTable:
    """Reads the variables of a MAT-file in the same way as the arrays of an .npz file."""
    from scipy.io.matlab import loadmat, matfile_version

    if matfile_version(io.BytesIO(raw))[0] == 2:
        raise InputError(f"{origin} is a MATLAB 7.3 file, which is not read. Save it with the option -v7")
    variables = dict(_variables(loadmat(io.BytesIO(raw), simplify_cells=True), origin))
    arrays = {name: array for name, array in variables.items() if array.size > 1}
    if not arrays:
        raise InputError(f"{origin} holds no vector or matrix")
    if (pair := named_pair(arrays)) and arrays[pair[0]].ndim > 1:
        arrays = {name: arrays[name] for name in pair}
    notes = []
    if unused := [name for name in variables if name not in arrays]:
        notes.append(f"did not use the variables {listing(unused, 6)}")
    if len(arrays) > 1 and _examples_come_last(list(arrays.values())):
        arrays = {name: np.moveaxis(array, -1, 0) for name, array in arrays.items()}
        notes.append("took each column of the matrices as an example")
    return replace(archive_table(arrays, origin, spec.missing), notes=tuple(notes))


def _variables(struct: dict[str, Any], origin: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name and the value of every array.

    A struct yields its fields. They are prefixed with the struct's name unless it is the only variable.
    """
    from scipy.io.matlab import MatlabOpaque
    from scipy.sparse import issparse

    values = {name: value for name, value in struct.items() if not name.startswith("__")}
    for name, value in values.items():
        if isinstance(value, MatlabOpaque):
            raise InputError(
                f"{origin} holds a MATLAB object, such as a table or a string or categorical array, which "
                f"only MATLAB can read. Save plain matrices, or write a CSV file with writetable"
            )
        if isinstance(value, list) and value and isinstance(value[0], dict):  # a struct for each example
            value = {field: np.array([each[field] for each in value]) for field in value[0]}
        if isinstance(value, dict):
            prefix = f"{name}." if len(values) > 1 else ""
            yield from ((prefix + field, array) for field, array in _variables(value, origin))
        elif issparse(value):
            rows, columns = value.shape
            check_values(rows, columns, origin)
            yield name, value.toarray().squeeze()
        else:
            yield name, np.asarray(value)


def _examples_come_last(arrays: list[np.ndarray]) -> bool:
    """Returns whether the examples lie along the last axis, as in MATLAB's own toolbox.

    The arrays must agree in the length of that axis. Then a vector of that length decides it, or else that
    axis must be the longer one.
    """
    first, last = ({array.shape[axis] for array in arrays} for axis in (0, -1))
    by_vector = len(first) > 1 and any(array.ndim == 1 for array in arrays)
    return len(last) == 1 and (by_vector or max(last) > max(first))
