"""A page of sections, laid out as text for a terminal or as HTML for a notebook."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len

from slabfit.present.text import plain, shorten

WIDTH = 100
INDENT = "  "


@dataclass(frozen=True)
class Section:
    """A heading, then a table, then sentences. Any of them may be absent."""

    title: str = ""
    gloss: str = ""
    header: Sequence[str] = ()
    align: str = ""
    """By column: "<" for a name, ">" for a number, "=" for an interval, "~" for a last one that wraps."""
    rows: Sequence[Sequence[str]] = ()
    sentences: Sequence[str] = ()


def as_text(sections: Sequence[Section]) -> str:
    """The page in at most `WIDTH` columns."""
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def as_html(sections: Sequence[Section]) -> str:
    """The page as a fragment that takes its colours and fonts from the notebook."""
    # Both classes stop MathJax from reading a name that has dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_fragment, sections))}</div>'


def _lines(section: Section) -> list[str]:
    heading = ": ".join(filter(None, (section.title, section.gloss)))
    indent = INDENT if heading else ""
    lines = _wrap(heading, "", INDENT) + (_table(section) if section.rows else [])
    return lines + [line for text in section.sentences for line in _wrap(text, indent, indent + INDENT)]


def _wrap(text: str, first: str, later: str) -> list[str]:
    return textwrap.wrap(plain(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def _table(section: Section) -> list[str]:
    rows = [section.header, *section.rows] if section.header else section.rows
    columns = [_column(cells, align) for cells, align in zip(zip(*rows, strict=True), section.align, strict=True)]
    lines = []
    for *cells, last in zip(*columns, strict=True):
        start = (INDENT if section.title else "") + "".join(f"{cell}  " for cell in cells)
        lines += _wrap(last, start, " " * cell_len(start)) if section.align[-1] == "~" else [(start + last).rstrip()]
    return lines


def _column(cells: Sequence[str], align: str) -> Sequence[str]:
    if align == "~":
        return cells
    cells = [shorten(plain(cell)) for cell in cells]
    if align == "=":
        ends = [cell.partition(" to ") for cell in cells]
        widest = max(len(upper) for _, _, upper in ends)
        cells = [lower + to + upper.ljust(widest * bool(to)) for lower, to, upper in ends]
    width = max(map(cell_len, cells))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [cell + gap if align == "<" else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


def _fragment(section: Section) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if align in "<~" else "right" for align in section.align)
        parts = zip(sides, map(_escaped, cells), strict=True)
        inner = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in parts)
        return f"<tr>{inner}</tr>"

    gloss = f": {_escaped(section.gloss)}" if section.gloss else ""
    html = f"<p><strong>{_escaped(section.title)}</strong>{gloss}</p>" if section.title else ""
    if section.rows:
        head = f"<thead>{row('th', section.header)}</thead>" if section.header else ""
        body = "".join(row("td", cells) for cells in section.rows)
        html += f'<table style="margin-left:0">{head}<tbody>{body}</tbody></table>'
    return html + "".join(f"<p>{_escaped(text)}</p>" for text in section.sentences)


def _escaped(text: str) -> str:
    return escape(plain(text))
