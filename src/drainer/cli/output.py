"""Tables for people, tab-separated lines for a pipe, JSON for scripts."""

import json
import os
import sys
from collections.abc import Sequence

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from drainer.text import plain

_COLOURS = {
    "green": ("evict", "ok", "drained"),
    "yellow": ("wait", "stuck", "released"),
    "red": ("blocked", "FAIL", "timed_out"),
    "dim": ("skip",),
}
_STYLES = {word: style for style, words in _COLOURS.items() for word in words}


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def console() -> Console:
    # rich's own NO_COLOR keeps bold and dim; people who set it expect neither.
    return Console(color_system=None if os.environ.get("NO_COLOR") else "auto")


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    built = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        built.add_column(heading, overflow="fold")
    for row in rows:
        # Text, because rich would read brackets in a plain string as markup.
        built.add_row(*(Text(plain(cell, 2000), _STYLES.get(cell, "")) for cell in row))
    return built


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows and is_terminal():
        console().print(table(headings, rows))
    elif rows:
        for row in (headings, *rows):
            click.echo("\t".join(plain(cell.replace("\n", "; "), 2000) for cell in row))


def print_report(headings: Sequence[str], rows: Sequence[Sequence[str]], *long: str) -> None:
    """In a terminal, the columns named in `long` go under each row, where they have room."""
    if not (rows and is_terminal()):
        print_table(headings, rows)
        return
    screen = console()
    short = [index for index, heading in enumerate(headings) if heading not in long]
    widths = {index: max(len(row[index]) for row in (headings, *rows)) for index in short}

    def line(row: Sequence[str]) -> Text:
        cells = (Text(plain(row[i]).ljust(widths[i]), _STYLES.get(row[i], "")) for i in short)
        joined = Text("  ").join(cells)
        joined.rstrip()
        return joined

    screen.print(line(headings), style="bold", soft_wrap=True)
    for row in rows:
        screen.print(line(row), soft_wrap=True)
        for heading in long:
            if parts := [plain(p, 2000) for p in row[headings.index(heading)].split("\n") if p]:
                grid = Table.grid(padding=(0, 1))
                grid.add_column(style="dim", no_wrap=True)
                grid.add_column(overflow="fold")
                grid.add_row(f"  {heading.lower()}:", Text("\n".join(parts)))
                screen.print(grid)


def warn(text: str) -> None:
    print_line(f"warning: {text}", err=True)


def print_line(text: str, *, err: bool = False) -> None:
    click.echo(plain(text, 2000), err=err)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def listed(names: Sequence[str], count: int) -> str:
    return ", ".join(names) + (f" and {count - len(names)} more" if count > len(names) else "")


def some(names: Sequence[str], limit: int = 5) -> str:
    return listed(names[:limit], len(names))


def subject(stack: str, cluster: str | None) -> str:
    return f"stack {stack}" + (f" of cluster {cluster}" if cluster else "")
