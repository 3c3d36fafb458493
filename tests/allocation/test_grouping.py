"""Grouping ranks that talk into parts of exact sizes."""

from itertools import combinations
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from benchmarks.grouping import cut, ideal_cut, shuffled, stencil
from hxalloc._placement import grouping
from hxalloc._placement.grouping import group


def cut_into(graph, size):
    mixed, sizes = shuffled(graph, seed=size), np.bincount(np.arange(graph.shape[0]) // size)
    parts = group(mixed, sizes)
    assert np.bincount(parts).tolist() == sizes.tolist()
    return cut(mixed, parts)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("diagonals", [False, True])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((16, 16), 4),
        ((18, 18), 9),
        ((20, 12), 24),
        ((12, 12), 48),
        ((6, 6, 6), 8),
        ((12, 8, 4), 64),
        ((10, 6, 2), 12),
        ((9, 6, 3), 27),
        ((6, 4, 4, 3), 16),
    ],
)
def test_a_shuffled_stencil_comes_back_as_blocks(shape, size, diagonals, periodic):
    graph = stencil(shape, diagonals, periodic)
    assert cut_into(graph, size) <= 1.01 * ideal_cut(graph, shape, size)


def test_blocks_are_found_under_uneven_faces_and_light_traffic_between_all():
    shape, random = (12, 6, 6), np.random.default_rng(0)
    faces = stencil(shape, diagonals=False, periodic=True).toarray()
    weights = faces * random.uniform(0.8, 1.2, faces.shape) + 100 * (1 - np.eye(prod(shape)))
    graph = csr_array(weights + weights.T)
    assert cut_into(graph, 8) <= 1.001 * ideal_cut(graph, shape, 8)


def test_blocks_stretch_along_the_heavy_axis():
    line = stencil((12,), diagonals=False, periodic=False).toarray()
    graph = csr_array(10 * np.kron(line, np.eye(12)) + np.kron(np.eye(12), line))
    assert cut_into(graph, 6) == cut(graph, np.arange(144) // 72 * 12 + np.arange(144) % 12)


def test_a_grid_that_no_blocks_tile_keeps_as_many_as_fit():
    graph = stencil((9, 9), diagonals=False, periodic=False)
    # Sixteen squares hide 4 edges each, and four strips of the rim 3 each.
    assert cut_into(graph, 4) <= (144 - 16 * 4 - 4 * 3) * 65536


def test_cliques_of_unequal_sizes_are_found():
    sizes = np.array([8, 8, 8, 8, 8, 3])
    cliques = np.arange(6).repeat(sizes)
    graph = csr_array(np.where(cliques[:, None] == cliques, 1e15, 1.0))
    assert cut_into(graph, 8) == cut(graph, cliques)


def test_two_halves_of_a_small_graph_are_close_to_the_best():
    random, ratios = np.random.default_rng(0), []
    for _ in range(10):
        weights = random.random((8, 8)) ** 4
        graph = csr_array(weights + weights.T)
        best = min(cut(graph, np.isin(range(8), half)) for half in combinations(range(8), 4))
        ratios.append(cut_into(graph, 4) / best)
    assert np.mean(ratios) < 1.02


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.floats(0, 1), st.booleans())
def test_any_graph_gets_the_exact_sizes_and_the_same_parts_again(sizes, density, is_grid):
    count, random = sum(sizes), np.random.default_rng(sizes)
    weights = 10 ** random.uniform(0, 15, (count, count))
    graph = csr_array(weights * (random.random((count, count)) < density))
    if is_grid:
        side = max(side for side in range(1, 6) if count % side == 0)
        graph = stencil((side, count // side), density > 0.5, periodic=True)
    parts = group(graph, np.array(sizes))
    assert np.bincount(parts).tolist() == sizes
    assert group(graph, np.array(sizes)).tolist() == parts.tolist()


def test_a_large_grid_is_bisected_only_where_blocks_are_poor(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 128)
    shape = (28, 28)
    graph = stencil(shape, diagonals=False, periodic=True)
    assert cut_into(graph, 16) == ideal_cut(graph, shape, 16)
    assert cut_into(graph, 7) < 0.9 * ideal_cut(graph, shape, 7)


def test_without_metis_a_shuffled_ring_of_cliques_is_still_cut_between_them(monkeypatch):
    monkeypatch.setattr("hxalloc._placement.bisection.HAS_METIS", False)
    ring = np.roll(np.eye(64), 1, axis=1) + np.kron(np.eye(8), np.ones((8, 8)))
    graph = shuffled(csr_array(np.minimum(ring + ring.T, 1)), seed=1)
    assert cut(graph, group(graph, np.full(8, 8))) == 8
