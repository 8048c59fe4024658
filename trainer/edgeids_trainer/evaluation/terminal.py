"""Prints titled tables of text."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_PIPED_WIDTH = 400  # Wide enough that no row is folded.


def print_tables(tables: dict[str, list[list[str]]]) -> None:
    """Each table's first row is its headings."""
    console = Console()
    if not console.is_terminal:
        console = Console(width=_PIPED_WIDTH)
    for title, (headings, *rows) in tables.items():
        columns = (
            Column(Text(name), justify="right" if at else "left", overflow="fold") for at, name in enumerate(headings)
        )
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(Text(title, "bold"), table, "", sep="\n")
