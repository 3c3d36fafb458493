"""A report: one HTML file that needs nothing else. Whatever is added to it stays text."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from hxalloc import __version__
from hxalloc._reports.figures import render
from hxalloc._reports.style import style_of
from hxalloc._support.writing import check_folder, write_whole

Tone = Literal["plain", "good", "bad", "unsure"]


class Page:
    """Add blocks in reading order, then `write`.

    With `figures`, every figure is also saved in that folder as NAME.svg and NAME.pdf.
    """

    def __init__(self, title: str, subtitle: str = "", *, figures: Path | None = None) -> None:
        self._title, self._subtitle, self._figures = title, subtitle, figures
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def section(self, text: str) -> None:
        """A heading that is listed at the top of the page."""
        self._add("section", text=text)

    def text(self, text: str) -> None:
        self._add("text", text=text)

    def callout(self, text: str, *, title: str = "", tone: Tone = "plain") -> None:
        """A verdict or a warning that must not be missed."""
        self._add("callout", text=text, title=title, tone=tone)

    def bullets(self, lines: Iterable[str]) -> None:
        self._add("bullets", lines=list(lines))

    def code(self, text: str, *, summary: str) -> None:
        """Preformatted text, folded under `summary`."""
        self._add("code", text=text, summary=summary)

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        left: int = 1,
        caption: str = "",
        strategy_column: int | None = None,
    ) -> None:
        """The first `left` columns are text. Names in `strategy_column` get their colour."""
        cells = [
            [
                (cell, style_of(str(cell)).color if column == strategy_column else None)
                for column, cell in enumerate(row)
            ]
            for row in rows
        ]
        self._add("table", headers=headers, rows=cells, left=left, caption=caption)

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        svg = render(figure)
        # As an image, a figure shares no ids or styles with the others.
        self._add("figure", svg=b64encode(svg).decode(), name=name, caption=caption)
        if self._figures is not None:
            stem = re.sub(r"[^\w-]+", "-", name)
            check_folder(self._figures, f"{stem}.svg", f"{stem}.pdf")
            write_whole(self._figures / f"{stem}.svg", svg)
            write_whole(self._figures / f"{stem}.pdf", render(figure, "pdf"))

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        html = templates.get_template("page.html").render(
            title=self._title, subtitle=self._subtitle, blocks=self._blocks, version=__version__
        )
        check_folder(path.parent, path.name)
        write_whole(path, html.encode(errors="replace"))
