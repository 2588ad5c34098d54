"""Where the boxes and the edges of a pipeline go."""

import random
from itertools import combinations, pairwise

import pytest

from cronce.model.pipeline_shape import Shape, Stage
from cronce.web.graph import draw_unrun, lay_out


def graph(text):
    """`a b:a c:a,b`"""
    named = (word.partition(":") for word in text.split())
    return {job: tuple(filter(None, parents.split(","))) for job, _, parents in named}


def crossings(layout):
    spans = {pair for edge in layout.edges for pair in zip(edge.points[::2], edge.points[1::2], strict=True)}
    return sum(
        a[0] == c[0] and (a[1] - c[1]) * (b[1] - d[1]) < 0 for (a, b), (c, d) in combinations(spans, 2)
    )


def overlap(one, other):
    (x, y, width, height), (left, top, wide, high) = one, other
    return x < left + wide and left < x + width and y < top + high and top < y + height


def assert_tidy(layout):
    boxes = layout.boxes
    assert not any(overlap(*pair) for pair in combinations(boxes.values(), 2))
    for x, y, width, height in boxes.values():
        assert 0 <= x <= layout.width - width
        assert 0 <= y <= layout.height - height
    for edge in layout.edges:
        parent, child = boxes[edge.parent], boxes[edge.child]
        assert edge.points[0] == (parent.x + parent.width, parent.y + parent.height // 2)
        assert edge.points[-1] == (child.x, child.y + child.height // 2)
        for (x0, y0), (x1, y1) in pairwise(edge.points):
            assert x0 < x1
            assert 0 < y1 < layout.height
            swept = (x0, min(y0, y1) - 4, x1 - x0, abs(y1 - y0) + 8)
            assert not any(overlap(swept, box) for box in boxes.values())


@pytest.mark.parametrize(
    ("text", "layers", "fewest"),
    [
        ("a", "a", 0),
        ("c:b b:a a", "a b c", 0),
        ("a b:a c:a d:a", "a bcd", 0),
        ("a b:a c:a d:b,c", "a bc d", 0),
        ("a b c d:a,b,c", "abc d", 0),
        ("a b:a c:b d:a,c", "a b c d", 0),
        ("r a:r b:r c:r x:c y:b z:a", "r abc xyz", 0),
        ("a b c x:a,c y:b,c", "abc xy", 0),
        ("a b x:a,b y:a,b", "ab xy", 1),
        ("a b:a c:b d:c e:d z:a,b,c,d,e", "a b c d e z", 0),
        ("s o:s r:s g:o m:g,r l:m z:s,o,r,g,m,l", "s or g m l z", 2),
    ],
)
def test_layers_go_from_left_to_right_with_few_crossings(text, layers, fewest):
    parents = graph(text)
    layout = lay_out(parents)
    columns = sorted({box.x for box in layout.boxes.values()})
    found = ["".join(sorted(job for job, box in layout.boxes.items() if box.x == x)) for x in columns]
    assert found == layers.split()
    assert {(e.parent, e.child) for e in layout.edges} == {(p, job) for job in parents for p in parents[job]}
    assert crossings(layout) <= fewest
    assert_tidy(layout)


def test_a_chain_is_level_and_a_diamond_is_even():
    y = {job: box.y for job, box in lay_out(graph("a b:a c:a d:b,c e:d")).boxes.items()}
    assert y["a"] == y["d"] == y["e"] == (y["b"] + y["c"]) / 2


@pytest.mark.parametrize("seed", range(20))
def test_no_edge_passes_behind_a_box(seed):
    chance = random.Random(seed)
    jobs = [f"{n}{'x' * chance.randrange(40)}" for n in range(chance.randint(2, 25))]
    parents = {job: chance.sample(jobs[:n], min(n, chance.randint(1, 3))) for n, job in enumerate(jobs)}
    assert_tidy(layout := lay_out(parents))
    assert lay_out(dict(reversed(parents.items()))) == layout


def test_a_lane_that_edges_share_is_drawn_once():
    strokes = lay_out(graph("a b:a c:b d:c z:a,b,c,d")).strokes
    assert [path.count("C") for child, path in strokes if child == "z"] == [4, 1, 1, 1]


def test_a_cycle_is_cut_open():
    assert_tidy(layout := lay_out(graph("a:c b:a c:b d:d")))
    assert [(edge.parent, edge.child) for edge in layout.edges] == [("a", "b"), ("b", "c")]


def test_a_box_grows_with_its_name_up_to_a_limit():
    names = ["a", "a" * 22, "a" * 100, "a" * 200]
    widths = [lay_out({name: ()}).boxes[name].width for name in names]
    assert widths[0] < widths[1] < widths[2] == widths[3] < 300


def test_of_a_thousand_parents_a_few_are_drawn_with_the_join_and_the_job_that_was_asked_for():
    parents = tuple(f"p{number}" for number in range(1000))
    drawing = draw_unrun(Shape.of([Stage("join", parents), Stage("load", ("join",))]), "p777")
    assert {"join", "load", "p777"} < drawing.cells.keys() == drawing.layout.boxes.keys()
    assert (len(drawing.cells), drawing.left_out) == (14, [("not_run", 988)])
    assert_tidy(drawing.layout)
