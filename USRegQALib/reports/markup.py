"""Pages are built as element trees, so that no text, whoever wrote it, can become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

Content = Element | str | None


def tag(name: str, /, *content: Content, **attributes: str | float) -> Element:
    """An element. In an attribute's name `_` stands for `-`, and a last one is dropped, as in `class_`."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif part and len(element):
            element[-1].tail = (element[-1].tail or "") + part
        elif part:
            element.text = (element.text or "") + part
    return element


def section(title: str, *content: Content, class_: str = "") -> Element:
    return tag("section", tag("h2", title), *content, class_=class_)


def side_by_side(*content: Content) -> Element:
    return tag("div", *content, class_="row")


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def table(rows: Iterable[Sequence[Content]], header: Sequence[str] = ()) -> Element:
    """The first cell of each row is its heading."""
    head = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in header))) if header else None
    body = (tag("tr", tag("th", first, scope="row"), *(tag("td", cell) for cell in rest)) for first, *rest in rows)
    return tag("table", head, tag("tbody", *body))


def number(value: float | None, unit: str = "", form: str = ".1f") -> str:
    """A figure for a table, or a dash where there is none."""
    return "\N{EN DASH}" if value is None else f"{value:z{form}} {unit}".strip()
