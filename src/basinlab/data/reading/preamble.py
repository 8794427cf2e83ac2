"""Finds where the data begins in a file, below any title lines and column names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from basinlab.data.description import counted
from basinlab.data.reading.gaps import markers
from basinlab.data.reading.header import is_header
from basinlab.data.reading.parsing import is_number
from basinlab.data.spec import DataSpec
from basinlab.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells

SAMPLE_ROWS = 200  # the rows that decide the layout; every later row is checked against it
# Fewer rows are sampled if they are long, because examining 200 rows of 5,000 numbers took longer than
# reading the whole file.
LONG_ROWS, LONG_ROW_CHARACTERS = 30, 2000


@dataclass(frozen=True)
class FileLayout:
    """The position and the width of the table within a file.

    Attributes:
        width: The usual number of cells in a row.
        min_cells: The number of cells that a row must have. Any further cells come from trailing separators.
        header: The column names, or None if there are none.
        first_line: The line number at which the data begins.
        titles: The number of non-empty lines above the table.
    """

    width: int
    min_cells: int
    header: list[str] | None
    first_line: int
    titles: int


def first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yields the sample of leading non-empty rows from which the layout is decided."""
    count = long = 0
    for row in rows:
        if text := "".join(row[1]).strip():
            yield row
            count, long = count + 1, long + (len(text) > LONG_ROW_CHARACTERS)
            # Long rows now outnumber any preamble.
            if count == SAMPLE_ROWS or (long >= LONG_ROWS and 2 * long > count):
                return


def find_layout(
    sample: list[Row], spec: DataSpec, origin: str, spaced: bool, marked_as_text: Callable[[int], bool]
) -> FileLayout:
    """Finds the header and the first line of data.

    Args:
        sample: The result of `first_rows`.
        spec: The `data` settings. Its `skip` and `header` override the detection.
        origin: The name of the file in messages.
        spaced: Whether blanks separate the cells. A title is then split into cells just as a row is.
        marked_as_text: Says whether the file itself marks the numbers on a line as names.

    Raises:
        InputError: The file has no rows, a row has the wrong width, or the first row could be names or data.
    """
    if not sample:
        raise InputError(f"{origin} has no rows" + (f" after data.skip={spec.skip}" if spec.skip else ""))
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width = widths.most_common(1)[0][0] if widths else 1
    full = [cells for cells in rows if len(cells) == width]
    used = [index for index in range(width) if any(cells[index] for cells in full)]
    min_cells = used[-1] + 1

    def fits(cells: list[str]) -> bool:
        return len(cells) >= min_cells and not any(cells[width:])

    def starts_table(index: int) -> bool:
        cells, below = rows[index], rows[index + 1 : index + 2]
        if not fits(cells):
            return False
        above_names = _is_names(cells) and below and _is_names(below[0]) and any(map(_has_number, full))
        if above_names and (spaced or width == 1):
            return False  # a title with as many words as there are columns
        filled = [cell for cell in cells if cell]
        return 2 * len(filled) > len(used) or bool(is_number(filled[0])) or not cells[used[0]]

    start = 0 if spec.skip is not None else next(filter(starts_table, range(len(rows))), 0)
    body = [cells[:min_cells] for cells in rows[start:] if fits(cells)]
    above = start - 1 if spec.skip is None else 0
    if spec.header is not False and above >= 0 and _lacks_row_label(rows[above], body, width):
        return FileLayout(width, min_cells, ["", *rows[above]], sample[above][0] + 1, above)

    line, first = sample[start][0], rows[start]
    hint = _skip_hint(sample, [fits(cells) for cells in rows])
    if not fits(first) or (hint and not all(map(fits, rows[start:]))):
        line, cells = next(row for row in sample[start:] if not fits(row[1]))
        raise ragged_row_error(origin, line, cells, width, hint)
    header = spec.header
    if header is None:
        gaps = markers(spec.missing, among_numbers=True)
        header = marked_as_text(line) or is_header(body[0], body[1:], gaps)
    if header is None:
        raise InputError(
            f"{origin}, line {line}: cannot tell whether {_preview(first)} is column names or data. Set "
            f"data.header=true or data.header=false"
        )
    if not (header and _is_names(first)):
        # With no names below it, a line of several cells may be a broken row and not a title.
        for number, cells in sample[:start]:
            prose = spaced and not is_number(cells[0]) and (is_number(first[0]) or not _has_number(cells))
            if not prose and (sum(map(bool, cells)) > 1 or _has_number(cells)):
                raise ragged_row_error(
                    origin, number, cells, width, f". If it is a title, set data.skip={line - 1}"
                )
    return FileLayout(width, min_cells, first if header else None, line + header, start)


def ragged_row_error(origin: str, line: int, cells: list[str], width: int, hint: str = "") -> InputError:
    """Returns the error for a row whose cells do not fit a table of this `width`."""
    cause = ": most of the row is empty"
    if len(cells) != width:
        cause = (
            f", column {min(len(cells), width)} (from 0): the row has {counted(len(cells), 'cell')} "
            f"where the others have {width}"
        )
    return InputError(f"{origin}, line {line}{cause}. It reads {_preview(cells)}{hint}")


def _preview(cells: list[str]) -> str:
    return repr([cell[:30] for cell in cells[:8]])[:-1] + (", …]" if len(cells) > 8 else "]")


def _has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def _is_names(cells: list[str]) -> bool:
    return not _has_number(cells)


def _skip_hint(sample: list[Row], fit: list[bool]) -> str:
    """Suggests a `data.skip` if most of the first lines do not fit the table, and all later ones do."""
    after = max((index + 1 for index, fits in enumerate(fit) if not fits), default=0)
    if after == 0 or len(fit) - after < 2 or 2 * sum(fit[:after]) >= after:
        return ""
    return f". If the table starts at line {sample[after][0]}, set data.skip={sample[after][0] - 1}"


def _lacks_row_label(names: list[str], body: list[list[str]], width: int) -> bool:
    """Returns whether `names` omits a first column of row labels, as R's write.table does."""
    labels = [cells[0] for cells in body]
    return (
        len(names) == width - 1 > 1
        and all(names)
        and _is_names(names)
        and _has_number(body[0])
        and len(set(labels)) == len(labels)
        and (labels == [str(row + 1) for row in range(len(labels))] or _is_names(labels))
    )
