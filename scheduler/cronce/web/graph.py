"""Where a pipeline's boxes and edges go: in layers from left to right, in pixels."""

from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

from cronce.model.pipeline_shape import Shape, layers
from cronce.model.pipeline_sheet import Cell, Sheet, Standing, State, worth_showing

HEIGHT = 56
_NARROWEST, _WIDEST, _PADDING, _LETTER = 152, 260, 26, 7.8
_ACROSS, _MARGIN, _LANE, _BETWEEN = 42, 4, 4, 14
_SWEEPS = 4

Point = tuple[int, int]


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int = HEIGHT


@dataclass(frozen=True, slots=True)
class Edge:
    parent: str
    child: str
    points: tuple[Point, ...]
    """In pairs, each across the gap between two layers. From one pair to the next it runs level."""


@dataclass(frozen=True, slots=True)
class Layout:
    width: int
    height: int
    boxes: Mapping[str, Box]
    edges: Sequence[Edge]

    @property
    def strokes(self) -> list[tuple[str, str]]:
        """Each edge's child and SVG path. It ends where it meets a longer one, or their dashes would blur."""
        drawn: set[tuple[str, Point]] = set()
        strokes = []
        for edge in sorted(self.edges, key=lambda edge: -len(edge.points)):
            path = ""
            for (x0, y0), (x1, y1) in zip(edge.points[::2], edge.points[1::2], strict=True):
                middle = (x0 + x1) // 2
                path += f"{'L' if path else 'M'}{x0} {y0}C{middle} {y0} {middle} {y1} {x1} {y1}"
                if (edge.child, (x1, y1)) in drawn:
                    break
                drawn.add((edge.child, (x1, y1)))
            strokes.append((edge.child, path))
        return strokes


@dataclass(frozen=True, slots=True)
class Drawing:
    layout: Layout
    cells: Mapping[str, Cell]
    """Those that have a box, parents first."""
    left_out: Sequence[tuple[State, int]]
    """How many of the others are in each state."""


class _Spot(NamedTuple):
    """A job's box, or the lane by which its edges pass a layer before that."""

    layer: int
    job: str
    is_lane: bool = False


_Beside = Mapping[_Spot, Sequence[_Spot]]


def draw(sheet: Sheet, focus: str | None = None) -> Drawing:
    """`focus` is a job that is drawn even if the pipeline is too large to be drawn whole."""
    stages = {job: cell.stage for job, cell in sheet.cells.items()}
    return _drawn(sheet.cells, worth_showing(stages, [sheet], focus))


def draw_unrun(shape: Shape, focus: str | None = None) -> Drawing:
    cells = {job: Cell(stage, Standing.NOT_RUN) for job, stage in shape.stages.items()}
    return _drawn(cells, worth_showing(shape.stages, [], focus))


def _drawn(cells: Mapping[str, Cell], jobs: Sequence[str]) -> Drawing:
    shown = {job: cells[job] for job in jobs}
    left_out = Counter(cell.state for job, cell in cells.items() if job not in shown)
    parents = {job: cell.stage.parents for job, cell in cells.items()}
    return Drawing(lay_out(parents, jobs), shown, left_out.most_common())


def lay_out(parents: Mapping[str, Sequence[str]], only: Sequence[str] | None = None) -> Layout:
    """With `only`, those jobs keep the order of their layers, whatever is left out between them."""
    depth = layers(parents)
    kept = set(depth if only is None else only)
    numbers = {old: new for new, old in enumerate(sorted({depth[job] for job in kept}))}
    spots = {job: _Spot(numbers[layer], job) for job, layer in depth.items() if job in kept}
    routes = [
        _route(spots[parent], spot)
        for job, spot in spots.items()
        for parent in parents[job]
        if parent in spots and spots[parent].layer < spot.layer
    ]
    left, right = defaultdict(list), defaultdict(list)
    for start, end in dict.fromkeys(pair for route in routes for pair in pairwise(route)):
        left[end].append(start)
        right[start].append(end)
    columns: list[list[_Spot]] = [[] for _ in numbers]
    for spot in dict.fromkeys([*spots.values(), *left]):
        columns[spot.layer].append(spot)
    columns = _untangled(columns, left, right)
    y = _heights(columns, left, right)
    widths = [max(_width(spot.job) for spot in column if not spot.is_lane) for column in columns]
    x = list(accumulate((width + _ACROSS for width in widths), initial=_MARGIN))

    def across(start: _Spot, end: _Spot) -> tuple[Point, Point]:
        return (x[end.layer] - _ACROSS, y[start]), (x[end.layer], y[end])

    return Layout(
        x[-1] - _ACROSS + _MARGIN,
        max(middle + _size(spot) // 2 for spot, middle in y.items()) + _MARGIN,
        {job: Box(x[spot.layer], y[spot] - HEIGHT // 2, widths[spot.layer]) for job, spot in spots.items()},
        [Edge(r[0].job, r[-1].job, tuple(p for pair in pairwise(r) for p in across(*pair))) for r in routes],
    )


def _route(parent: _Spot, child: _Spot) -> list[_Spot]:
    """The edges to one job share its lanes, so that a clean-up after every step adds one line."""
    return [parent, *(_Spot(n, child.job, True) for n in range(parent.layer + 1, child.layer)), child]


def _untangled(columns: list[list[_Spot]], left: _Beside, right: _Beside) -> list[list[_Spot]]:
    """Each is sorted by where its neighbours are, there and back. The order with fewest crossings wins."""
    place = {spot: n for column in columns for n, spot in enumerate(column)}
    best, fewest = [*columns], _crossings(columns, right, place)
    for beside in (left, right) * _SWEEPS:
        if not fewest:
            break
        for layer in sorted(range(len(columns)), reverse=beside is right):
            # One that has no neighbour on that side keeps its place.
            pull = {spot: fmean([place[n] for n in beside[spot]]) for spot in columns[layer] if beside[spot]}
            moved = iter(sorted(pull, key=pull.__getitem__))
            columns[layer] = [next(moved) if spot in pull else spot for spot in columns[layer]]
            place |= {spot: n for n, spot in enumerate(columns[layer])}
        if (crossings := _crossings(columns, right, place)) < fewest:
            best, fewest = [*columns], crossings
    return best


def _crossings(columns: Sequence[Sequence[_Spot]], right: _Beside, place: Mapping[_Spot, int]) -> int:
    total = 0
    for column in columns:
        ends: list[int] = []
        for spot in column:
            for end in sorted(place[each] for each in right[spot]):
                total += len(ends) - bisect_right(ends, end)
                insort(ends, end)
    return total


def _heights(columns: Sequence[Sequence[_Spot]], left: _Beside, right: _Beside) -> dict[_Spot, int]:
    """The middle of each, as near to level with its neighbours as the others in its layer allow."""
    y: dict[_Spot, float] = {}
    for column in columns:
        y |= _spread(column, [0.0] * len(column))
    for beside in (left, right, left):
        for column in columns if beside is left else columns[::-1]:
            # A box heeds boxes and a lane heeds lanes, where they can, so that both run straight.
            near = [[n for n in beside[s] if n.is_lane == s.is_lane] or beside[s] or [s] for s in column]
            y |= _spread(column, [fmean([y[each] for each in some]) for some in near])
    top = min(middle - _size(spot) / 2 for spot, middle in y.items())
    return {spot: round(middle - top) + _MARGIN for spot, middle in y.items()}


def _spread(column: Sequence[_Spot], wished: Sequence[float]) -> dict[_Spot, float]:
    """In order and apart. Those that would overlap form a block, which goes to the mean of their wishes."""
    offsets = list(
        accumulate(((_size(a) + _size(b)) / 2 + _BETWEEN for a, b in pairwise(column)), initial=0.0)
    )
    blocks: list[tuple[float, int, int]] = []
    for spot, wish, offset in zip(column, wished, offsets, strict=True):
        at, weight, size = wish - offset, 1 if spot.is_lane else 1000, 1  # A lane gives way to a box.
        while blocks and blocks[-1][0] > at:
            other, heavy, more = blocks.pop()
            at, weight, size = (at * weight + other * heavy) / (weight + heavy), weight + heavy, size + more
        blocks.append((at, weight, size))
    starts = [at for at, _, size in blocks for _ in range(size)]
    return {spot: start + offset for spot, start, offset in zip(column, starts, offsets, strict=True)}


def _size(spot: _Spot) -> int:
    return _LANE if spot.is_lane else HEIGHT


def _width(name: str) -> int:
    """A guess, since the font is the viewer's. What does not fit ends in an ellipsis, and has a title."""
    letters = sum(2 if east_asian_width(letter) in "WF" else 1 for letter in name)
    return min(max(round(letters * _LETTER) + _PADDING, _NARROWEST), _WIDEST)
