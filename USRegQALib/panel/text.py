"""Rich text for labels. Whatever comes from a user or a file is escaped here."""

from collections.abc import Iterable, Sequence
from enum import Enum
from html import escape
from typing import Any


class Tone(Enum):
    """A sign, a background and an ink. The sign and the words carry the meaning; the colours suit either theme."""

    GOOD = ("\N{HEAVY CHECK MARK}", "#0a6b4f", "#ffffff")
    DOUBT = ("\N{BLACK UP-POINTING TRIANGLE}", "#f2c230", "#000000")
    BAD = ("\N{HEAVY MULTIPLICATION X}", "#b3261e", "#ffffff")
    NONE = ("\N{WHITE CIRCLE}", "#5c6166", "#ffffff")


def show_banner(label: Any, tone: Tone, headline: str, lines: Iterable[str] = (), points: int = 15) -> None:
    sign, background, ink = tone.value
    style = f"QLabel {{ background-color: {background}; color: {ink}; border-radius: 4px; padding: 7px; }}"
    if label.styleSheet != style:  # Setting it restyles the widget, which is slow.
        label.styleSheet = style
    title = f'<div style="font-size: {points}pt; font-weight: bold">{sign} {escape(headline)}</div>'
    label.text = title + paragraphs(lines)


def paragraphs(lines: Iterable[str], bold: bool = False) -> str:
    weight = "bold" if bold else "normal"
    return "".join(
        f'<div style="margin-top: 2px; font-weight: {weight}">{escape(line)}</div>' for line in lines if line
    )


def bullets(lines: Iterable[str]) -> str:
    return table(("\N{BULLET}", line) for line in lines)


def table(rows: Iterable[Sequence[str]], bold: Sequence[str] = ()) -> str:
    """Cells whose text is in `bold` stand out."""

    def cell(text: str, first: bool) -> str:
        content = escape(text).replace("\n", "<br>")
        content = f"<b>{content}</b>" if text in bold else content
        return f'<td style="padding-right: 10px{"; white-space: pre" if first else ""}">{content}</td>'

    body = "".join(f"<tr>{''.join(cell(text, not n) for n, text in enumerate(row))}</tr>" for row in rows)
    return f'<table cellspacing="0" cellpadding="1" style="margin: 3px 0">{body}</table>' if body else ""
