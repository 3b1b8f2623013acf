"""What every report shares: the page, the banner, the provenance and the sign-off."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import unescape
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, tostring

from USRegQALib.json_form import plain
from USRegQALib.records.provenance import Provenance
from USRegQALib.records.record import Record
from USRegQALib.reports.markup import Content, section, table, tag

_STYLE = Path(__file__).with_name("report.css")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_DISCLAIMER = "USRegQA is research software, not a medical device. A person, not the software, signs a result off."
_PATH_SETTINGS = ("site_model", "patch_network")


def page(title: str, *content: Content, subject: str | None = None) -> str:
    """A whole HTML file, which loads nothing and runs nothing. `subject` says whose images these are."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", f"USRegQA: {title}"),
        tag("style", _STYLE.read_text("utf-8")),
    )
    made = tag("time", datetime.now().astimezone().strftime("Made %Y-%m-%d at %H:%M (UTC%z)"))
    header = tag("header", tag("h1", title), tag("b", subject) if subject else None, made)
    body = tag("body", header, *content, tag("footer", _DISCLAIMER))
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", "html") + "\n"


def subject_in(html: str) -> str | None:
    """That which `page` was given."""
    found = re.search("<header><h1>[^<]*</h1><b>([^<]*)</b>", html)
    return unescape(found[1]) if found else None


def chart(identifiers: Mapping[str, str]) -> Element | None:
    """The line by which a page is filed in a patient's chart."""
    parts = (part for label, text in identifiers.items() for part in (f"{label}: ", tag("b", text), "\N{EM SPACE}"))
    return tag("p", *parts) if identifiers else None


def banner(tone: str, headline: str, lines: Iterable[str], record: Record) -> Element:
    """`tone` is "good", "doubt", "bad" or "". It only colours what the headline says."""
    # A reader who stops at the banner must not take away an outcome that a person has set aside.
    if record.rejection:
        tone, headline = "bad", f"{headline}; overridden to REJECT at sign-off"
    elif record.overridden:
        tone, headline = "doubt", f"{headline}; overridden to ACCEPT at sign-off"
    items = (tag("li", line) for line in (*lines, *record.provenance.notes))
    return tag("div", tag("strong", headline), tag("ul", *items), class_=f"banner {tone}")


def provenance(settings: object, origin: Provenance, details: Sequence[tuple[str, str]] = ()) -> Element:
    """Any `details`, the settings, input hashes and versions. Folders stay out: their names may be people's."""
    shown = {
        name: PureWindowsPath(value).name if name in _PATH_SETTINGS else value
        for name, value in plain(settings).items()
        if value not in (None, [], {})
    }
    rows: list[tuple[str, Content]] = [
        *details,
        ("Settings", _listed({**shown, **(origin.input_options or {})})),
        *((f"SHA-256, {role}", tag("code", digest)) for role, digest in origin.input_hashes.items()),
        ("Versions", _listed(origin.versions)),
    ]
    title = "Details, settings, inputs and versions" if details else "Settings, inputs and versions"
    return section(title, table(rows), class_="small")


def sign_off(record: Record) -> Element:
    """Everyone who signed, and room to sign on paper while no decision holds."""
    decided = record.acceptances or record.rejection
    *earlier, latest = record.sign_offs_in_words()
    lines = (tag("p", line) for line in (*earlier, tag("b", latest) if decided else latest))
    blanks = (tag("span", label) for label in ("Name", "Date and time", "Decision and reason", "Signature"))
    return section("Sign-off", *lines, None if decided else tag("div", *blanks, class_="blanks"))


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{value}" for name, value in values.items()) or "not recorded"
