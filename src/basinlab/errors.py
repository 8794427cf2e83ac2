"""The errors that basinlab raises. The command prints their messages without a traceback."""


class BasinlabError(Exception):
    """The base class of basinlab's errors. The message alone explains what went wrong.

    Example:
        >>> try:
        ...     raise StoreError("the store is read-only")
        ... except BasinlabError as error:
        ...     print(error)
        the store is read-only
    """


class InputError(BasinlabError, ValueError):
    """The config, the data or an argument is invalid. It is also a `ValueError`.

    Example:
        >>> import basinlab
        >>> basinlab.basin_entropy([[0, 1], [1, 0]], box=3)
        Traceback (most recent call last):
        basinlab.errors.InputError: A box's side must be a whole number from 1 to 2, ...
    """


class StoreError(BasinlabError):
    """Results cannot be written to the store, or cannot be read from it.

    Example:
        >>> from basinlab.data import Dataset
        >>> Dataset.from_bytes(b"")
        Traceback (most recent call last):
        basinlab.errors.StoreError: the stored data is damaged: ...
    """


class ReplayError(BasinlabError):
    """A member was trained again from its stored config, and did not end on its stored weights."""


class SweepError(BasinlabError):
    """Some cells of a sweep failed. The others are stored, and the message names their sweep."""


class SchedulerError(BasinlabError):
    """A cluster's scheduler cannot be reached, so no cell can go on. By default it says that it was lost."""

    def __init__(self, message: str = "") -> None:
        lost = "the scheduler was lost. Finished work is kept, and the same command goes on from there"
        super().__init__(message or lost)


def one_line(error: BaseException) -> str:
    """Returns the error's type and the first line of its message."""
    return f"{type(error).__name__}: {error}".strip().splitlines()[0]
