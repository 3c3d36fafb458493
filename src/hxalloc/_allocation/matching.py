"""Switches of a 2D machine that crowd no row or column: bipartite matching, with quotas."""

from collections.abc import Iterable

Cell = tuple[int, int]


def spread_out(
    shape: tuple[int, ...], offered: Iterable[Cell], count: int, fixed: Iterable[Cell] = ()
) -> list[Cell]:
    """`count` of the `offered` cells, with the fewest possible in the fullest row or column.

    The `fixed` cells count towards their rows and columns too.
    """
    rows, columns = shape
    # Rows and columns are the vertices. An open cell leads from its row, a chosen one back to it.
    arcs: list[list[int]] = [[] for _ in range(rows + columns)]
    filled = [0] * (rows + columns)
    for row, column in offered:
        arcs[row].append(rows + column)
    for row, column in fixed:
        filled[row] += 1
        filled[rows + column] += 1
    quota = 0
    while count:
        quota += 1
        for row in range(rows):
            while count and filled[row] < quota and _augment(arcs, filled, row, rows, quota):
                count -= 1
    return [(row, column) for column in range(columns) for row in arcs[rows + column]]


def _augment(arcs: list[list[int]], filled: list[int], start: int, rows: int, quota: int) -> bool:
    """Give a row one more cell, by exchanges that end in a column with room."""
    came_from, queue = {start: start}, [start]
    for vertex in queue:
        for reached in arcs[vertex]:
            if reached in came_from:
                continue
            came_from[reached] = vertex
            queue.append(reached)
            if reached >= rows and filled[reached] < quota:
                filled[start] += 1
                filled[reached] += 1
                while reached != start:
                    previous = came_from[reached]
                    arcs[previous].remove(reached)
                    arcs[reached].append(previous)
                    reached = previous
                return True
    return False
