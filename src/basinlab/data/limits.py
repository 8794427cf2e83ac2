"""The sizes past which data is refused."""

from basinlab.errors import InputError

MAX_FILE_BYTES = 2**30  # MNIST as CSV is a tenth of this
MAX_VALUES = 200_000_000  # 1.6 GB in float64; CIFAR-10's training images are 154 million


def check_values(rows: int, columns: int, what: str, lower: str = "keep fewer rows or columns") -> None:
    if rows * columns > MAX_VALUES:
        raise InputError(
            f"{what}: {rows:,} rows × {columns:,} columns is past the limit of {MAX_VALUES:,} values; {lower}"
        )


def check_bytes(size: int, what: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{what} is past the limit of {MAX_FILE_BYTES:,} bytes; keep fewer rows or columns")
