"""Runs BLAS and LAPACK on one thread, because their rounding depends on the number of threads."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    """Finds the BLAS libraries. It is cached because the search takes longer than a small census."""
    import_module("scipy.linalg")  # loads SciPy's own BLAS, which JAX calls too
    return ThreadpoolController()


_lock, _limits = threading.Lock(), ExitStack()
_users = 0  # the limit is the whole process's, so it must last until the last thread has left its block


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits BLAS to one thread inside a `with` block, so that stored results are reproducible."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


on_one_thread = one_thread()  # a decorator, which enters the context again at each call
