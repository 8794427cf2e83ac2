"""Clusters, on planted graphs of which pairs are connected."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from basinlab.analysis.connectivity.clusters import MOST_INTRANSITIVE, find_clusters
from basinlab.analysis.connectivity.tolerance import classifies_at_chance, is_connected


def clustered(linked, most_lines, seed=0):
    asked = []

    def are_connected(first, second):
        asked.extend(zip(first.tolist(), second.tolist(), strict=True))
        return linked[first, second]

    found = find_clusters(np.arange(len(linked)), are_connected, {}, most_lines, seed)
    assert len(asked) == len(set(asked)) and all(first < second for first, second in asked)
    return found, len(asked)


def intransitivity(found, linked):
    label = {member: number for number, cluster in enumerate(found.clusters) for member in cluster}
    kinds = [(label[a] == label[b], linked[a, b]) for a, b in combinations(label, 2)]
    return np.mean([same != link for same, link in kinds if same or link])


@given(st.lists(st.integers(0, 4), min_size=1, max_size=200))
def test_planted_families_are_found_with_a_few_lines_for_each_member(families):
    families = np.array(families)
    found, lines = clustered(families[:, None] == families, 8 * len(families))
    planted = {frozenset(np.flatnonzero(families == each)) for each in families}
    assert set(map(frozenset, found.clusters)) == planted and not len(found.unplaced)
    assert list(map(len, found.clusters)) == sorted(map(len, planted), reverse=True)
    assert lines <= 7 * len(families) and not found.intransitivity.value > 0


def test_members_that_are_all_apart_do_not_take_every_pair():
    found, lines = clustered(np.eye(300, dtype=bool), 2400)
    assert lines <= 2400 and len(found.unplaced) == 300 - len(found.clusters) > 250
    assert np.isnan(found.intransitivity).all()


def test_a_chain_has_no_clear_clusters():
    linked = abs(np.arange(40)[:, None] - np.arange(40)) <= 8
    found, _ = clustered(linked, 10**4)
    assert found.intransitivity == pytest.approx([intransitivity(found, linked)] * 3)
    assert found.intransitivity.value > 2 * MOST_INTRANSITIVE


def test_a_contradiction_that_is_known_already_always_counts():
    found = find_clusters(np.arange(50), lambda a, b: a < b, {(48, 49): False}, most_lines=100)
    assert len(found.clusters) == 1 and found.intransitivity[:2] == pytest.approx([1 / 1225] * 2)


def test_the_sampled_intransitivity_is_centred_and_its_interval_covers():
    rng, families = np.random.default_rng(0), np.arange(90) % 3
    wrong = np.triu(rng.random((90, 90)) < 0.02, 1)
    linked = (families[:, None] == families) ^ (wrong | wrong.T)
    found = [clustered(linked, 800, seed)[0] for seed in range(100)]
    exact, (value, low, high) = (
        intransitivity(found[0], linked),
        np.array([f.intransitivity for f in found]).T,
    )
    assert value.mean() == pytest.approx(exact, rel=0.1) and value.std() > 0
    assert np.mean((low <= exact) & (exact <= high)) >= 0.95


def test_a_barrier_of_exactly_the_tolerance_counts():
    assert is_connected(np.array([2 / 150, 1 - 147 / 150, 0.03 - 0.01]), 0.02).tolist() == [
        True,
        False,
        False,
    ]


def test_chance_is_the_commonest_class_and_not_an_even_split():
    labels, learnt = (np.arange(1000) < 100).astype(int), np.ones(4, bool)
    errors = np.array([0.5, 0.1, 0.09, 0.07])
    assert classifies_at_chance(errors, labels, learnt).tolist() == [True, True, True, False]
    assert classifies_at_chance(np.array([0.07, 0.04]), labels, np.zeros(2, bool)).tolist() == [True, False]
    xor = np.array([0, 1, 1, 0])
    assert classifies_at_chance(np.array([0, 0.25, 0.5]), xor, learnt[:3]).tolist() == [False, False, True]
