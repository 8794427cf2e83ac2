"""From a text file to rows of cells, under the separator that makes it a rectangle of numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from charset_normalizer import from_bytes

from basinlab.data.cells import is_number
from basinlab.data.layout import SAMPLE, Row
from basinlab.data.spec import DataSpec
from basinlab.errors import InputError

SPACES, COLUMNS, NONE = " ", "  ", "\x1f"  # any run of blanks; runs of two or more; a single column
_SEPARATORS = ("\t", ";", "|", ",", SPACES, COLUMNS)  # the first wins a tie: 1;2,5 has a decimal comma
_WIDE_GAP = re.compile(r"[ \t]{2,}")


@dataclass(frozen=True)
class Text:
    origin: str
    utf8: bytes
    skip: int

    @classmethod
    def decode(cls, raw: bytes, origin: str, skip: int) -> "Text":
        match = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None or "\0" in str(match):
            raise InputError(
                f"{origin} is not text in UTF-8, UTF-16 or Windows-1252, nor an .xlsx, Parquet, .npz or .npy "
                f"file; unpack it, or save it as one of those"
            )
        return cls(origin, str(match).encode(), skip)

    def lines(self) -> Iterator[str]:
        return islice(io.TextIOWrapper(io.BytesIO(self.utf8), encoding="utf-8"), self.skip, None)

    def rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        lines = _without_comments(self.lines())
        if separator == SPACES:
            lines = (line.replace("\t", " ").strip() for line in lines)
        elif separator == COLUMNS:
            lines, separator = (_WIDE_GAP.sub("\t", line.strip()) for line in lines), "\t"
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        line = self.skip + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.skip + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.origin}, line {line}: a quoted cell is not closed where it ends, or is too long "
                f'({error}). Inside quotes, a quote is written ""'
            ) from None


def _without_comments(lines: Iterator[str]) -> Iterator[str]:
    """Blank the opening lines that start with "# ". The last may be a header, as numpy.savetxt writes it."""
    held = None
    for line in lines:
        if not re.match(r"#(\s|$)", line) or line.startswith("#\t"):
            if held is not None:
                words = [re.split(r"[\s,;|]+", text.strip()) for text in (held[1:], line)]
                header = len(words[0]) == len(words[1]) and not any(map(is_number, words[0]))
                yield held[1:] if header and any(map(is_number, words[1])) else ""
            yield line
            break
        if held is not None:
            yield ""
        held = line
    yield from lines


@dataclass(frozen=True)
class _Trial:
    rows: list[list[str]]  # those of the most common width

    @property
    def numbers(self) -> int:
        return sum(bool(is_number(cell)) for cells in self.rows for cell in cells)

    def mostly(self, pattern: str) -> bool:
        """Whether most rows have a cell that is no number and holds `pattern`."""
        found = (
            any(re.search(pattern, cell) and not is_number(cell) for cell in cells) for cells in self.rows
        )
        return 2 * sum(found) > len(self.rows)


def _trial(text: Text, separator: str) -> _Trial:
    rows = []
    with suppress(InputError):  # under a wrong separator, a line can be one overlong cell
        for _, cells in islice((row for row in text.rows(separator, strict=False) if any(row[1])), SAMPLE):
            if len(cells) > 1 or separator == NONE:
                rows.append([cell.strip() for cell in cells])
    widths = Counter(map(len, rows))
    return _Trial([cells for cells in rows if len(cells) == widths.most_common(1)[0][0]])


def find_separator(text: Text, spec: DataSpec) -> str:
    trials = {separator: _trial(text, separator) for separator in _SEPARATORS}
    most = max(len(trial.rows) for trial in trials.values())
    tabs = trials["\t"]
    for blanks in (SPACES, COLUMNS):
        # Blanks also stand inside cells ("Group 1"), so they yield to a separator that does the job.
        tabs_do = len(tabs.rows) >= len(trials[blanks].rows) and not tabs.mostly(
            r"^[-+\d.,]+ +[-+\d.,]+( |$)"
        )
        if tabs_do or trials[blanks].mostly("[,;|]"):
            del trials[blanks]
    scores = {
        separator: (trial.numbers, len(trial.rows))
        for separator, trial in trials.items()
        if trial.rows and 2 * len(trial.rows) >= most
    }
    single = _trial(text, NONE)
    best = max(scores, key=scores.__getitem__, default=NONE)
    if best == NONE or single.numbers > scores[best][0]:
        return NONE
    if best == "," and single.numbers >= len(trials[","].rows):
        return _one_column_or_two(text, [cells[0] for cells in single.rows], spec)
    return best


def _one_column_or_two(text: Text, lines: list[str], spec: DataSpec) -> str:
    """Lines such as 4,1 are two whole numbers, or one with a decimal comma."""
    if spec.decimal:
        return NONE if spec.decimal == "comma" else ","
    if any("," not in line or re.search(r",0\d", line) for line in lines):
        example = next(line for line in lines if "," in line)
        raise InputError(
            f"{text.origin}: a line such as {example!r} may be one number or two columns. Set "
            f"data.decimal=comma for one number with a decimal comma, or data.decimal=point for two columns"
        )
    return ","
