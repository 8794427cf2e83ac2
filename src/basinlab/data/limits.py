"""The limits on the size of a data file and of a table."""

from basinlab.errors import InputError

MAX_FILE_BYTES = 2**30  # MNIST as CSV is a tenth of this
MAX_VALUES = 200_000_000  # 1.6 GB in float64; CIFAR-10's training images are 154 million


def check_values(rows: int, columns: int, what: str, remedy: str = "keep fewer rows or columns") -> None:
    """Raises InputError if `what` has more than MAX_VALUES values, and suggests the `remedy`."""
    if rows * columns > MAX_VALUES:
        raise InputError(
            f"{what}: {rows:,} rows × {columns:,} columns is past the limit of {MAX_VALUES:,} values; "
            f"{remedy}"
        )


def check_bytes(size: int, what: str) -> None:
    """Raises InputError if `what` has a `size` of more than MAX_FILE_BYTES."""
    if size > MAX_FILE_BYTES:
        raise InputError(f"{what} is past the limit of {MAX_FILE_BYTES:,} bytes; keep fewer rows or columns")
