"""What the figures of a study are called, and how they are laid out."""

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import hxalloc
from hxalloc._studies.labels import label_values
from hxalloc.routing import Routing

VARY = {"strategy": ["row", "diagonal"], "routing": ["min", "dor"], "packets": [2, 4]}


@pytest.fixture
def drawn(monkeypatch, scenario, tmp_path):
    """The first figure of a study."""

    class Drawn(Exception):
        pass

    def stop(page, figure, *_):
        raise Drawn(figure)

    def draw(vary, file=None, **keywords):
        with pytest.raises(Drawn) as caught:
            hxalloc.study(scenario | {"figure": file or {}}, vary=vary, out=tmp_path, **keywords)
        return caught.value.args[0]

    monkeypatch.setattr("hxalloc._reports.page.Page.figure", stop)
    return draw


def parts(figure):
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    return figure.axes[0].get_xlabel(), legend, [axes.get_title() for axes in figure.axes]


def test_routings_are_lines_unless_the_user_chooses(drawn):
    assert parts(drawn(VARY)) == ("workload.packets", ["min", "dor"], ["row", "diagonal"])
    assert parts(drawn(VARY, {"lines": "strategy"}))[1:] == (["row", "diagonal"], ["min", "dor"])
    x, legend, titles = parts(drawn(VARY, {"x": "strategy"}, x="routing", panels="packets"))
    assert (x, legend, titles[0]) == ("routing", ["row", "diagonal"], "workload.packets = 2")
    assert parts(drawn(VARY, lines=["strategy", "routing"]))[1][0] == "row, min"


def test_long_names_are_neither_clipped_nor_overprinted(drawn):
    names = [f"{'a rather long name for a workload ' * 3}{number}" for number in range(3)]
    vary = VARY | {"workload": [{"kind": "uniform", "name": name} for name in names]}
    for layout in ({"lines": "workload"}, {"panels": "workload"}):
        figure = drawn(vary, layout)
        FigureCanvasAgg(figure).draw()
        boxes = [each.get_tightbbox() for each in (*figure.axes, *figure.legends)]
        boxes += [axes.title.get_window_extent() for axes in figure.axes]
        assert all(figure.bbox.padded(1).contains(*p) for box in boxes for p in box.corners())
        panels = boxes[: len(figure.axes) + 1]
        assert all(box.count_overlaps(panels) == 1 for box in panels)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"x": "rooting"}, "figure: x: .* did you mean 'routing'"),
        ({"x": "routing", "lines": "routing"}, "named twice"),
        ({"lines": "seeds"}, "means over the seeds"),
    ],
)
def test_a_bad_layout_is_refused_before_the_runs(scenario, layout, message):
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.study(scenario, vary=VARY, **layout)


def test_workloads_go_by_their_names_or_by_what_sets_them_apart():
    tables = [
        {"kind": "pairs", "destinations": list(range(512)), "name": "My Tornado"},
        {"kind": "pairs", "destinations": list(range(512))},
        {"kind": "pairs", "destinations": list(range(512, 0, -1))},
        {"kind": "hotspot", "load": 1, "share": 0.1},
        {"kind": "hotspot", "load": 1, "share": 0.2},
    ]
    assert label_values("workload", tables) == [
        *("My Tornado", "pairs", "pairs #2", "hotspot share=0.1", "hotspot share=0.2")
    ]


def test_routings_go_by_their_names(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hxalloc.routing import Routing\n"
        "PLAIN, NAMED = Routing(lambda hop: None, 1), Routing(lambda hop: None, 1, name='UGAL-G')"
    )
    routings = ["MIN", "mine.py:PLAIN", "mine.py:NAMED", Routing(print, 1, name="Ours")]
    assert label_values("routing", routings, tmp_path) == ["min", "PLAIN", "UGAL-G", "Ours"]
