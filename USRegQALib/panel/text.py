"""Rich text for labels. Whatever comes from a user or a file is escaped here."""

import re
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
    BLANK = ("", "#5c6166", "#ffffff")
    MOVE = ("", "#173f6b", "#ffffff")
    """Not green, which would read as "nothing to do"."""


def show_card(label: Any, tone: Tone, caption: str, content: str) -> None:
    """A coloured card, with rich text under a plain caption. Its type is sized in pixels, as its height is."""
    _, background, ink = tone.value
    style = f"QLabel {{ background-color: {background}; color: {ink}; border-radius: 4px; padding: 4px 7px; }}"
    if label.styleSheet != style:  # Setting it restyles the widget, which is slow.
        label.styleSheet = style
    label.text = f'<div style="font-size: 12px">{paragraphs([caption], bold=True)}{content}</div>'


def headline(tone: Tone, words: str, lines: Iterable[str] = (), pixels: int = 26) -> str:
    return large(f"{tone.value[0]} {words}".strip(), pixels) + paragraphs(lines)


def large(words: str, pixels: int) -> str:
    return f'<div style="font-size: {pixels}px; font-weight: bold">{escape(words)}</div>'


def large_print(lines: Iterable[str]) -> str:
    return f'<div style="font-size: 16px">{paragraphs(lines)}</div>'


def small(words: str) -> str:
    return f'<div style="font-size: 11px; margin-top: 2px">{escape(words)}</div>'


def figures(rows: Iterable[Sequence[str]], pixels: int) -> str:
    """Rows of a name, a number in type of that size, and the same in words."""
    body = "".join(
        f'<tr><td valign="middle" style="white-space: pre">{escape(name)}</td>'
        f'<td align="right" style="padding: 0 8px; white-space: pre">{large(number, pixels)}</td>'
        f'<td valign="middle" style="font-weight: bold">{escape(words)}</td></tr>'
        for name, number, words in rows
    )
    return f'<table cellspacing="0" cellpadding="0" style="font-size: 12px">{body}</table>'


def paragraphs(lines: Iterable[str], bold: bool = False) -> str:
    weight = "bold" if bold else "normal"
    return "".join(
        f'<div style="margin-top: 2px; font-weight: {weight}">{_prose(line)}</div>' for line in lines if line
    )


def _prose(words: str) -> str:
    """Escaped, and with no line break between a number and its unit."""
    return re.sub(r"(?<=\d) (?=%|(?:mm|s)\b)", "&nbsp;", escape(words))


def without_options(sentence: str) -> str:
    """The command's, such as "(--position)"."""
    return re.sub(r" \(--[a-z-]+\)", "", sentence)


def bullets(lines: Iterable[str]) -> str:
    return table(("\N{BULLET}", line) for line in lines)


def table(rows: Iterable[Sequence[str]], bold: Sequence[str] = ()) -> str:
    """Cells whose text is in `bold` stand out."""

    def cell(text: str, first: bool) -> str:
        content = _prose(text).replace("\n", "<br>")
        content = f"<b>{content}</b>" if text in bold else content
        return f'<td style="padding-right: 10px{"; white-space: pre" if first else ""}">{content}</td>'

    body = "".join(f"<tr>{''.join(cell(text, not n) for n, text in enumerate(row))}</tr>" for row in rows)
    return f'<table cellspacing="0" cellpadding="1" style="margin: 3px 0">{body}</table>' if body else ""
