"""The errors that the command prints without a traceback."""


class BasinlabError(Exception):
    """A fault that the message alone explains."""


class InputError(BasinlabError, ValueError):
    """A fault in the config or the data. The message names the cause."""


class StoreError(BasinlabError):
    """Results cannot be written or read."""


class ReplayError(BasinlabError):
    """A replay did not end on the stored weights."""


class SweepError(BasinlabError):
    """Some cells failed. The others are stored, and the message names the sweep that holds them."""


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0]
