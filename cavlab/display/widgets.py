"""Widgets that are live in a notebook and work without a kernel on the site.

The book's build sets CAVLAB_STATIC=1, and every frame is then drawn ahead of time.
"""

import contextlib
import gc
import html
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets
from IPython.display import display
from matplotlib.figure import Figure

from cavlab.display.figures import CONCEPT, RANDOM, Picture, figure, is_static, publish, say
from cavlab.display.plots import arrow, clouds

_FRAMES_SCRIPT = Path(__file__).with_name("frames.js").read_text(encoding="utf-8")
_DRAG_SCRIPT = Path(__file__).with_name("drag.js").read_text(encoding="utf-8")
# A saved notebook outlives its kernel, and JupyterLab then puts an error in each widget's place.
# These rules show the still that follows the widget in place of that error, and only then.
_STILL_STYLE = """<style>
.jp-OutputArea-child:not(:has(.cav-live)):has(+ * .cav-still) { display: none }
.jp-OutputArea-child:not(:has(.cav-live)) + * .cav-still { display: block !important }
</style>"""


def _rounded(x: float, digits: int) -> str:
    is_round = math.isclose(x, float(f"{x:.3g}"))
    return f"{float(f'{x:.{max(digits, 3 * is_round)}g}'):.15g}"


def _labels(values: list[Any]) -> list[str]:
    """Round numbers as they are, and others with as few digits as tell them apart."""
    for digits in range(2, 17):
        labels = [_rounded(x, digits) if isinstance(x, float) else str(x) for x in values]
        if len(set(labels)) == len(set(map(str, values))):
            break
    return labels


class _Sliders:
    """The values of each slider, their labels, and where the sliders start."""

    def __init__(self, controls: Mapping[str, Any], start: Sequence[int] | None) -> None:
        self._values = {name: list(each) for name, each in controls.items()}
        self.labels = {name: _labels(each) for name, each in self._values.items()}
        self.first = tuple(start or [len(each) // 2 for each in self._values.values()])

    def at(self, position: Sequence[int]) -> list[Any]:
        return [each[i] for each, i in zip(self._values.values(), position, strict=True)]


@contextlib.contextmanager
def _collecting_only_new_garbage() -> Iterator[None]:
    """Dropped figures would otherwise set off half-second sweeps of all that the kernel holds."""
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()


def explore(
    draw: Callable[..., Figure],
    controls: Mapping[str, Any],
    *,
    caption: str,
    alt: str,
    start: Sequence[int] | None = None,
) -> None:
    """A slider for each argument of `draw`, which returns a figure.

    controls: the values of each slider by its label, in the order of `draw`'s arguments.
    start: the index at which each slider starts; the middle by default.

    Every frame keeps the margins of the first, which holds the axes still and halves the time to
    redraw. Give the axes fixed limits, so that their tick labels keep their width.
    """
    sliders = _Sliders(controls, start)
    opening = draw(*sliders.at(sliders.first))
    still = Picture.of(opening)
    boxes = [ax.get_position(original=True) for ax in opening.axes]

    @_collecting_only_new_garbage()
    def frame(position: Sequence[int]) -> str:
        if tuple(position) == sliders.first:
            return still.markup(alt)
        fig = draw(*sliders.at(position))
        if len(fig.axes) == len(boxes):
            fig.set_layout_engine("none")
            for ax, box in zip(fig.axes, boxes, strict=True):
                ax.set_position(box)
        return Picture.of(fig).markup(alt)

    if is_static():
        publish(_prerendered(frame, sliders), still.for_print(alt))
    else:
        _live(frame, sliders)
    say(caption)


def explore_text(
    write: Callable[..., Iterable[tuple[str, str]]],
    controls: Mapping[str, Any],
    *,
    caption: str,
    start: Sequence[int] | None = None,
) -> None:
    """`explore` for text: `write` gives pairs of a prompt and its continuation, shown as typed."""
    sliders = _Sliders(controls, start)

    def frame(position: Sequence[int]) -> str:
        lines = (map(html.escape, pair) for pair in write(*sliders.at(position)))
        paragraphs = "".join("<p>{}<b>{}</b></p>".format(*line) for line in lines)
        return f'<div class="cav-text tex2jax_ignore mathjax_ignore">{paragraphs}</div>'

    if is_static():
        plain = "\n".join(map("".join, write(*sliders.at(sliders.first))))
        publish(_prerendered(frame, sliders), {"text/plain": plain})
    else:
        _live(frame, sliders)
    say(caption)


def _prerendered(frame: Callable[[Sequence[int]], str], sliders: _Sliders) -> str:
    parts = [
        f'<label class="cav-control"><span>{html.escape(name)}</span> '
        f'<input type="range" autocomplete="off" min="0" max="{len(ticks) - 1}" value="{at}" '
        f'data-ticks="{html.escape(json.dumps(ticks))}"> '
        f"<output>{html.escape(ticks[at])}</output></label>"
        for (name, ticks), at in zip(sliders.labels.items(), sliders.first, strict=True)
    ]
    frames = [
        f'<div class="cav-frame"{" hidden" * (at != sliders.first)}>{frame(at)}</div>'
        for at in itertools.product(*(range(len(ticks)) for ticks in sliders.labels.values()))
    ]
    parts += [f'<div class="cav-frames">{"".join(frames)}</div>']
    parts += [f"<script>({_FRAMES_SCRIPT})(document.currentScript.parentElement)</script>"]
    return f'<div class="cav-widget">{"".join(parts)}</div>'


def _display_with_still(widget: ipywidgets.DOMWidget, still: str) -> None:
    display(widget.add_class("cav-live"))
    note = "<p><em>A still picture. Choose Run All Cells to move it.</em></p>"
    markup = f'<div class="cav-still" style="display:none">{still}{note}</div>'
    display({"text/html": _STILL_STYLE + markup}, raw=True)


def _live(frame: Callable[[Sequence[int]], str], sliders: _Sliders) -> None:
    controls = [
        ipywidgets.SelectionSlider(
            options=[(tick, i) for i, tick in enumerate(ticks)],
            value=at,
            description=name,
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "32em", "max_width": "95%"},
        )
        for (name, ticks), at in zip(sliders.labels.items(), sliders.first, strict=True)
    ]
    shown = ipywidgets.HTML(frame(sliders.first)).add_class("cav-frames")

    def redraw(_change: object) -> None:
        shown.value = frame([control.value for control in controls])

    for control in controls:
        control.observe(redraw, "value")
    _display_with_still(ipywidgets.VBox([*controls, shown]).add_class("cav-widget"), shown.value)


class _Drag(anywidget.AnyWidget):
    _esm = f"export default {{render: ({{model, el}}) => ({_DRAG_SCRIPT})(el, model.get('scene'))}}"
    scene = traitlets.Dict().tag(sync=True)


def drag(*, concept: np.ndarray, random: np.ndarray, caption: str, alt: str) -> None:
    """Two clouds of 2-D points; the reader drags the non-concept one and the PatternCAV turns."""
    scene = {
        "concept": np.round(concept, 3).tolist(),
        "random": np.round(random, 3).tolist(),
        "colours": {"concept": CONCEPT, "random": RANDOM},
        "alt": alt,
    }
    fig, ax = figure()
    clouds(ax, concept=concept, random=random)
    arrow(ax, random.mean(0), concept.mean(0) - random.mean(0))
    still = Picture.of(fig)
    if is_static():
        data = json.dumps(scene).replace("<", "\\u003c")
        script = f"<script>({_DRAG_SCRIPT})(document.currentScript.parentElement, {data})</script>"
        publish(f'<div class="cav-widget cav-drag">{script}</div>', still.for_print(alt))
    else:
        _display_with_still(_Drag(scene=scene), still.markup(alt))
    say(caption)
