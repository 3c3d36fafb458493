"""Switches of a 2D machine that crowd no row or column: bipartite matching, with quotas."""

import numpy as np

from hxalloc._arrays import Ints


def spread_out(sides: tuple[int, ...], offered: Ints, count: int, fixed: Ints) -> Ints:
    """`count` of the `offered` switches, with the fewest possible in the fullest row or column.

    The `fixed` switches count towards their rows and columns too.
    """
    rows, columns = sides
    # Rows and columns are the vertices. A switch leads from its row or, once chosen, back to it.
    arcs: list[list[int]] = [[] for _ in range(rows + columns)]
    filled = [0] * (rows + columns)
    for switch in offered.tolist():
        arcs[switch // columns].append(rows + switch % columns)
    for switch in fixed.tolist():
        filled[switch // columns] += 1
        filled[rows + switch % columns] += 1
    quota = 0
    while count:
        quota += 1
        for row in range(rows):
            while count and filled[row] < quota and _augment(arcs, filled, row, rows, quota):
                count -= 1
    return np.array([y * columns + x for x in range(columns) for y in arcs[rows + x]])


def _augment(arcs: list[list[int]], filled: list[int], start: int, rows: int, quota: int) -> bool:
    """Give a row one more switch, by exchanges that end in a column with room."""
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
