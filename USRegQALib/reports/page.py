"""What every report shares: the page, the banner, the provenance and the sign-off."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, tostring

from USRegQALib.io.result_file import INPUT_OPTIONS
from USRegQALib.radiotherapy.signoff import current_sign_off, is_rejected, sign_off_in_words
from USRegQALib.reports.markup import Content, section, table, tag

# 188 by 255 mm is what A4 and US Letter have in common within the margins.
_STYLE = """
@page { margin: 11mm }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { font: 11px/1.35 Helvetica, Arial, sans-serif; color: #111; background: #fff; max-width: 188mm; margin: 0 auto;
  overflow-wrap: anywhere }
@media screen { body { margin: 16px auto } }
header { display: flex; justify-content: space-between; align-items: baseline; gap: 16px }
header time, .whole { white-space: nowrap }
h1 { font-size: 17px; margin: 0 0 4px }
h2 { font-size: 12px; margin: 8px 0 3px; border-bottom: 1px solid #999; break-after: avoid }
p, ul, figure { margin: 2px 0 }
ul { padding-left: 16px }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: 1px 10px 1px 0; font-variant-numeric: tabular-nums }
tbody th { font-weight: normal; color: #444 }
thead th { overflow-wrap: normal; vertical-align: bottom }
thead + tbody tr { border-top: 1px solid #ddd }
tr, figure, .row, section:not(.long) { break-inside: avoid }
img { display: block; width: 100% }
svg { display: block; width: 100%; font-size: 10px }
figcaption { font-weight: bold }
td .note { display: block }
.name { display: block; min-width: 22mm }
.row { display: flex; gap: 16px; align-items: flex-start }
.row > * { flex: 1; min-width: 0 }
.row > .overlays { flex: 2.2 }
.overlays .row { gap: 4px }
.tile { position: relative }
.tile i { position: absolute; inset: 50% auto auto 50%; translate: -50% -50%; padding: 0 2px; font: bold 9px sans-serif;
  color: #fff; background: #000 }
.tile .left { left: 4% } .tile .right { left: 96% } .tile .top { top: 4% } .tile .bottom { top: 96% }
.legend { font-size: 10px; display: flex; flex-wrap: wrap; gap: 0 10px }
.legend svg { display: inline; width: 20px; height: 9px; margin-right: 3px }
.note, .small table, footer { font-size: 9px; color: #444 }
.small th, .labelled th { white-space: nowrap }
.failed { color: #b3261e }
.banner { border: 2px solid #555; border-left-width: 10px; padding: 4px 8px; background: #f2f2f2 }
.banner strong { font-size: 15px }
.good { border-color: #1a7340; background: #e9f6ee }
.doubt { border-color: #a66300; background: #fff4dc }
.bad { border-color: #b3261e; background: #fdeceb }
.blanks { display: flex; gap: 12px; margin-top: 20px }
.blanks span { flex: 1; border-top: 1px solid #555; font-size: 9px }
footer { margin-top: 8px }
"""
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
        tag("style", _STYLE),
    )
    made = tag("time", datetime.now().astimezone().strftime("Made %Y-%m-%d at %H:%M (UTC%z)"))
    header = tag("header", tag("h1", title), tag("b", subject) if subject else None, made)
    body = tag("body", header, *content, tag("footer", _DISCLAIMER))
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", "html") + "\n"


def banner(tone: str, headline: str, lines: Iterable[str], record: Mapping[str, Any]) -> Element:
    """`tone` is "good", "doubt", "bad" or "". It only colours what the headline says."""
    # A reader who stops at the banner must not take away an outcome that a person has set aside.
    if is_rejected(record):
        tone, headline = "bad", f"{headline}; overridden to REJECT at sign-off"
    elif (signed := current_sign_off(record)) and signed.decision == "overridden":
        tone, headline = "doubt", f"{headline}; overridden to ACCEPT at sign-off"
    items = (tag("li", line) for line in (*lines, *record.get("notes", ())))
    return tag("div", tag("strong", headline), tag("ul", *items), class_=f"banner {tone}")


def provenance(record: Mapping[str, Any]) -> Element:
    """A record's settings, input hashes and versions. Folders stay out, since their names may be people's."""
    settings = {
        name: PureWindowsPath(value).name if name in _PATH_SETTINGS else value
        for name, value in record["settings"].items()
        if value is not None
    }
    rows: list[tuple[str, Content]] = [
        ("Settings", _listed(settings | record.get(INPUT_OPTIONS, {}))),
        *((f"SHA-256, {role}", tag("code", digest)) for role, digest in record.get("input_hashes", {}).items()),
        ("Versions", _listed(record.get("versions", {}))),
    ]
    return section("Settings, inputs and versions", table(rows), class_="small")


def sign_off(record: Mapping[str, Any]) -> Element:
    """Who signed, or room to sign on paper."""
    if current_sign_off(record):
        return section("Sign-off", tag("p", tag("b", sign_off_in_words(record))))
    blanks = (tag("span", label) for label in ("Name", "Date and time", "Decision and reason", "Signature"))
    return section("Sign-off", tag("p", sign_off_in_words(record)), tag("div", *blanks, class_="blanks"))


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{value}" for name, value in values.items()) or "not recorded"
