"""One look for every figure, and the showing of it with a caption and alt text."""

import base64
import html
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from IPython.display import Markdown, display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

# Okabe and Ito's colours, which stay apart for colour-blind readers. Two are reserved.
CONCEPT, RANDOM = "#0072B2", "#D55E00"
PALETTE = ("#009E73", "#CC79A7", "#E69F00", "#332288", "#56B4E9", "#777777")
INK, GREY = "#222222", "#999999"


def figure(columns: int = 1, rows: int = 1, *, height: float = 3.2, **options: Any) -> Any:
    """A figure as wide as the page, and its axes. Switches matplotlib to the book's style."""
    matplotlib.style.use(Path(__file__).with_name("book.mplstyle"))
    fig = Figure(figsize=(7.2, height))
    return fig, fig.subplots(rows, columns, **options)


def is_static() -> bool:
    """Whether the book's build is running the notebook, for a page that has no kernel."""
    return os.environ.get("CAVLAB_STATIC") == "1"


@dataclass(frozen=True)
class Picture:
    """A drawn figure. `as_drawn` holds the parts whose colours are data, in shares of its size."""

    pixels: Image.Image
    as_drawn: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, fig: Figure) -> "Picture":
        if is_static():  # sharp when enlarged on a phone; a live redraw must be quick instead
            fig.set_dpi(200)
        canvas = FigureCanvasAgg(fig)
        canvas.draw()
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        boxes = [
            Bbox.intersection(each.get_window_extent(), ax.bbox)
            for ax in fig.axes
            for each in ax.images
        ]
        shaded = (ax for ax in fig.axes for each in ax.collections if isinstance(each, ContourSet))
        boxes += [ax.bbox for ax in shaded]
        shares = (box.transformed(fig.transFigure.inverted()).extents for box in boxes if box)
        return cls(
            pixels.convert("RGB"),
            tuple(sorted({tuple(round(x, 4) for x in box) for box in shares})),
        )

    def encoded(self, kind: str, **options: int) -> str:
        buffer = io.BytesIO()
        self.pixels.save(buffer, kind, **options)
        return base64.b64encode(buffer.getvalue()).decode()

    def markup(self, alt: str) -> str:
        """An image that carries its own pixels, and the outline that the dark theme must spare."""
        outline = ",".join(
            f"{x:.2%} {1 - y:.2%}"
            for x0, y0, x1, y1 in self.as_drawn
            for x, y in [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0), (0, 0)]
        )
        source = "data:image/webp;base64," + self.encoded("webp", quality=80, method=2)
        return (
            f'<div class="cav-picture" data-as-drawn="{outline}"><img class="cav-figure" '
            f'src="{source}" alt="{html.escape(alt)}" style="width:900px;max-width:100%"></div>'
        )

    def for_print(self, alt: str) -> dict[str, str]:
        return {"image/png": self.encoded("png", compress_level=3), "text/plain": alt}


def publish(markup: str, for_print: dict[str, str]) -> None:
    """Display HTML, with other forms of it by MIME type."""
    display({"text/html": markup} | for_print, raw=True)


def say(text: str) -> None:
    """Display Markdown: prose whose numbers come from the run."""
    display(Markdown(text))


def show(fig: Figure, *, caption: str, alt: str) -> None:
    """Display a figure above its Markdown caption; `alt` describes it to a screen reader."""
    picture = Picture.of(fig)
    publish(picture.markup(alt), picture.for_print(alt))
    say(caption)
