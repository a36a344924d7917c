"""Figures as Markdown tables that also line up in a terminal."""

from collections.abc import Sequence


def format_figure(value: float) -> str:
    """At least three digits."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def format_megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f}"


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names, and the others figures."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return "| " + " | ".join(padded) + " |"

    return "\n".join(map(line, [header, rule, *rows]))
