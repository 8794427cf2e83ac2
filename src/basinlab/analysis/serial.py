"""Runs BLAS and LAPACK on one thread, because their rounding depends on the number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    """Finds the BLAS libraries. It is cached because the search takes longer than a small census."""
    import_module("scipy.linalg")  # loads SciPy's own BLAS, which JAX calls too
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits BLAS to one thread inside a `with` block, so that stored results are reproducible."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


on_one_thread = one_thread()  # a decorator, which enters the context again at each call
