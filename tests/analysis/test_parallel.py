"""`map_rows` on local threads. tests/runner/test_measuring.py has the checkpoints."""

import threading
import time

import numpy as np
import pytest

from basinlab.analysis.parallel import map_rows, stop_if_abandoned


@pytest.mark.parametrize("seed", range(10))
def test_the_parts_are_bounded_and_joined_in_order(seed):
    rng, lengths, reports = np.random.default_rng(seed), [], []
    count, most, workers = 5 * seed, rng.integers(1, 9), rng.integers(1, 5)
    x, names = rng.normal(size=(count, 3)), np.arange(count).astype("U2")

    def function(factor, x, names):
        lengths.append(len(x))
        time.sleep(rng.uniform(0, 0.002))  # so that parts finish out of order
        return factor * x, names

    found = map_rows(
        function, 2, x, names, most=most, workers=workers, progress=lambda *both: reports.append(both)
    )
    np.testing.assert_equal(found, [2 * x, names])
    assert max(lengths) <= most and sum(lengths) == count
    assert reports[-1:] == [(count, count)][:count]


def test_an_interruption_does_not_wait_for_the_parts_and_they_end():
    running, go_on, ended = threading.Event(), threading.Event(), threading.Event()

    def function(_, rows):
        if not rows[0]:
            running.wait(30)
            return [rows]
        try:
            running.set()
            go_on.wait(30)  # a long compiled call
            stop_if_abandoned()
            time.sleep(30)
        finally:
            ended.set()

    def interrupt(done, count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_rows(function, None, np.arange(2), most=1, workers=2, progress=interrupt)
    assert not ended.is_set()
    go_on.set()
    assert ended.wait(10)
