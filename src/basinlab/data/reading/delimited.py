"""Splits a text file into rows of cells, given its separator."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from basinlab.data.reading.parsing import is_number, matches
from basinlab.data.reading.preamble import FileLayout, Row
from basinlab.errors import InputError

# Three special separators: any run of blanks, a run of two or more blanks, and none (a single column).
SPACES, COLUMNS, NONE = " ", "  ", "\x1f"
_WIDE_GAP = re.compile(r"[ \t]{2,}")
# The bytes that Arrow splits at a time. Its default of 1 MiB cuts 785 columns into tiny pieces.
_BLOCK = 2**24


def as_utf8(raw: bytes, origin: str) -> bytes:
    """Converts a text file from UTF-8, UTF-16 or Windows-1252 to UTF-8 with Unix line endings."""
    # The library's ranking is for prose. In a table of numbers it can prefer Windows-1252 to valid UTF-8.
    valid = from_bytes(raw, threshold=np.inf, cp_isolation=["utf_8", "utf_16", "cp1252"])
    match = min(valid, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            f"{origin} is not text in UTF-8, UTF-16 or Windows-1252, nor an .xlsx, Parquet, NumPy or MATLAB "
            f"(version 5 to 7) file. Save it as one of those, or unpack it if it is a tar archive"
        )
    return io.IncrementalNewlineDecoder(None, True).decode(text, True).encode()


@dataclass(frozen=True)
class TextFile:
    """The contents of a delimited text file.

    Attributes:
        origin: The name of the file in messages.
        utf8: Its text, with Unix line endings.
        skip: The number of lines to ignore at the top.
    """

    origin: str
    utf8: bytes
    skip: int

    def _lines(self, first: int) -> Iterator[bytes]:
        return islice(io.BytesIO(self.utf8), first - 1, None)

    def rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        """Yields each row's line number and cells. If `strict`, broken quoting raises InputError."""
        lines = _without_comments(map(bytes.decode, self._lines(self.skip + 1)))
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

    def marked_as_text(self, line: int) -> bool:
        """Returns whether this line's numbers are all quoted, and the next lines' are not.

        Programs that write CSV files mark numeric column names in this way.
        """
        lines = list(islice(self._lines(line), 20))
        first, *below = (re.search(rb"\d", re.sub(rb'"[^"]*"', b"", each)) for each in lines if each.strip())
        return bool(re.search(rb'"-?[0-9.]+"', lines[0]) and not first and below and all(below))

    def regular_columns(self, separator: str, layout: FileLayout) -> list[pa.ChunkedArray] | None:
        """Splits the table into columns with Arrow, which is ten times as fast as `rows`.

        Returns:
            The columns, with one entry per line. The result is None unless every line is empty or a complete
            row, and has quotes only around whole cells. Other files need `rows`, because Arrow accepts broken
            quoting and cannot give the line number of a faulty row.
        """
        body = self.utf8[sum(map(len, islice(self._lines(1), layout.first_line - 1))) :]
        quoted = b'"' in body
        if separator == COLUMNS or (quoted and (separator == SPACES or not _well_quoted(body, separator))):
            return None
        names = [str(index) for index in range(layout.width)]
        try:
            return pa.csv.read_csv(
                pa.BufferReader(_single_spaced(body) if separator == SPACES else body),
                pa.csv.ReadOptions(column_names=names, block_size=_BLOCK),
                pa.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            ).columns
        except pa.ArrowInvalid:
            return None


def _well_quoted(body: bytes, separator: str) -> bool:
    cell = f'(?:[^"\n{separator}]*|"(?:[^"\n]|"")*")'
    return bool(matches(pa.array([body], pa.large_binary()), f"{cell}(?:[\n{separator}]{cell})*")[0])


def _single_spaced(body: bytes) -> bytes:
    """Returns the text with one space between the words of each line, and none at either end."""
    codes = np.frombuffer(b"\n" + body.replace(b"\t", b" ") + b"\n", np.uint8)
    space, newline = codes == ord(" "), codes == ord("\n")
    leading = space[1:] & (space | newline)[:-1]
    return codes[1:][~leading].tobytes().replace(b" \n", b"\n")


def _without_comments(lines: Iterator[str]) -> Iterator[str]:
    """Blanks the leading lines that begin with "# ".

    The last of them is kept if it looks like a header, because numpy.savetxt writes its header as a comment.
    """
    held = None
    for line in lines:
        if not re.match(r"#(\s|$)", line) or line.startswith("#\t"):
            if held is not None:
                between = r"\s*[,;|\t]\s*" if re.search(r"[,;|\t]", held) else r"[\s,;|]+"
                words = [re.split(between, text.strip()) for text in (held[1:], line)]
                header = len(words[0]) == len(words[1]) and not any(map(is_number, words[0]))
                yield held[1:] if header and any(map(is_number, words[1])) else ""
            yield line
            break
        if held is not None:
            yield ""
        held = line
    yield from lines
