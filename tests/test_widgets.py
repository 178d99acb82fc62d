import gc
import weakref

import pytest

from cavlab import display
from cavlab.display import widgets


@pytest.fixture
def live(monkeypatch):
    """A live widget's slider and picture, and a weak reference to each figure that it drew."""
    shown, drawn = [], []
    monkeypatch.delenv("CAVLAB_STATIC", raising=False)
    monkeypatch.setattr(widgets, "display", lambda output, **_: shown.append(output))

    def draw(slope):
        fig, ax = display.figure()
        ax.plot([0, 1], [0, slope])
        ax.set_ylim(0, 3)
        drawn.append(weakref.ref(fig))
        return fig

    display.explore(draw, {"slope": [1, 2, 3]}, caption="A line.", alt="A line.")
    return *shown[0].children, drawn


def test_each_position_has_its_own_picture(live):
    slider, picture, _ = live
    pictures = []
    for index in (0, 1, 2, 0):
        slider.index = index
        pictures.append(picture.value)
    assert len(set(pictures)) == 3 and pictures[0] == pictures[-1]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.021544, 464.16, 1e5, 0.125, 0.1 + 0.2], "0.022 460 100000 0.125 0.3"),
        ([1.0011, 1.0024], "1.001 1.002"),
        (["conv1", 1024], "conv1 1024"),
    ],
)
def test_a_slider_has_round_labels_that_differ(values, labels):
    assert widgets._labels(values) == labels.split()


def test_generated_text_stays_text(monkeypatch):
    shown = []
    monkeypatch.setenv("CAVLAB_STATIC", "1")
    monkeypatch.setattr(widgets, "publish", lambda markup, _: shown.append(markup))
    display.explore_text(lambda n: [("<i>", f"<img src={n}>")], {"n": [1, 2]}, caption="")
    assert "&lt;i&gt;<b>&lt;img src=2&gt;</b>" in shown[0] and "<img" not in shown[0]


def test_a_redraw_frees_its_figure_and_keeps_no_other_garbage_alive(live):
    slider, _, drawn = live
    unrelated = weakref.ref(held := display.figure()[0])
    slider.index = 0
    assert drawn[-1]() is None
    del held
    gc.collect()
    assert unrelated() is None
