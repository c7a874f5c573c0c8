"""Results as tables. Styles are inline, and read on a light or a dark background."""

from collections.abc import Iterable
from html import escape

from salyap.verdict import Status

_COLOURS = {
    Status.PROVED: "#00694b",
    Status.SUPPORTED: "#005a8e",
    Status.REFUTED: "#a63d00",
    Status.UNKNOWN: "#5c5c5c",
}
_CELL = "text-align:left;vertical-align:top;padding:.3em .7em;border-top:1px solid #8884"


def table(caption: str, rows: Iterable[Iterable[object]], note: str = "") -> str:
    """The first cell of each row is its heading, and a `Status` becomes a badge."""

    def cell(column: int, value: object) -> str:
        text = escape(str(value))
        if isinstance(value, Status):
            style = f"background:{_COLOURS[value]};color:#fff;border-radius:4px;padding:.1em .5em"
            text = f'<span style="{style}">{text}</span>'
        tag = "td" if column else "th"
        return f'<{tag} style="{_CELL}">{text}</{tag}>'

    body = "".join(f"<tr>{''.join(cell(*item) for item in enumerate(row))}</tr>" for row in rows)
    return (
        f"<div><p><strong>{escape(caption)}</strong><br>{escape(note)}</p>"
        f'<table style="border-collapse:collapse">{body}</table></div>'
    )
