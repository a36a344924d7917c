"""The README's chart: a panel of bars for each main workload."""

from html import escape

from benchmarks.results import OURS, PEERS, Row
from benchmarks.table import format_figure
from benchmarks.workloads import MAIN_WORKLOADS

NAMES = {"openvino": "OpenVINO"}

# Pixels.
MARGIN = 20
TOP = 76
PANEL_WIDTH = 390
PANEL_GAP = 20
NAME_WIDTH = 94
LONGEST_BAR = 216
LINE = 22

# The chart has a background of its own, since a page's theme can differ from the system's.
STYLE = """
text { font: 13px system-ui, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #ffffff; stroke: #d1d9e0 }
.title { font-size: 17px }
.title, .strong { font-weight: 600 }
.note { fill: #59636e }
.ours { fill: #0b64d0 }
.peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .card { fill: #0d1117; stroke: #3d444d }
  .note { fill: #a3acb7 }
  .ours { fill: #58a6ff }
  .peer { fill: #6e7681 }
}
"""


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(text)}</text>'


def _panel(row: Row, x: int, y: int) -> list[str]:
    speeds = {engine: speed for engine in (OURS, *PEERS) if (speed := row.best(engine))}
    best_peer = row.best_peer()
    ratio = f": {speeds[OURS] / best_peer:.1f}× the best peer" if OURS in speeds and best_peer else ""
    parts = [_text(x, y + 14, row.title + ratio, "strong")]
    for line, (engine, speed) in enumerate(speeds.items(), start=1):
        top, length = y + line * LINE, LONGEST_BAR * speed / max(speeds.values())
        bar, label = ("ours", "ours strong") if engine == OURS else ("peer", "note")
        parts += [
            _text(x, top + 14, NAMES.get(engine, engine), label),
            f'<rect x="{x + NAME_WIDTH}" y="{top + 2}" width="{length:.1f}" height="15" class="{bar}"/>',
            _text(x + NAME_WIDTH + length + 6, top + 14, format_figure(speed), label),
        ]
    return parts


def _kl_panel(kl: dict[str, float], x: int, y: int) -> list[str]:
    parts = [_text(x, y + 14, "error: KL divergence from f32, lower is better", "strong")]
    for line, engine in enumerate((engine for engine in (OURS, *PEERS) if engine in kl), start=1):
        style = "ours strong" if engine == OURS else "note"
        parts += [
            _text(x, y + line * LINE + 14, NAMES.get(engine, engine), style),
            _text(x + NAME_WIDTH, y + line * LINE + 14, f"{kl[engine]:#.2g}", style),
        ]
    return parts


def draw_chart(model: str, machine: str, rows: dict[str, Row], kl: dict[str, float], weights: str) -> str:
    shown = [rows[name] for name in MAIN_WORKLOADS if name in rows]
    engines = {engine for row in shown for engine in row.speeds}.union(kl)
    panel_height = (1 + len(engines)) * LINE + PANEL_GAP
    width = 2 * (MARGIN + PANEL_WIDTH)
    height = TOP + (len(shown) + bool(kl) + 1) // 2 * panel_height

    def corner(index: int) -> tuple[int, int]:
        return MARGIN + index % 2 * PANEL_WIDTH, TOP + index // 2 * panel_height

    title = f"{model}: tokens per second"
    weights += ", but floats in transformers" if "transformers" in engines else ""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6" class="card"/>',
        _text(MARGIN, 34, title, "title"),
        _text(MARGIN, 56, f"{machine}; {weights}; each panel has its own scale", "note"),
        *(part for index, row in enumerate(shown) for part in _panel(row, *corner(index))),
        *(_kl_panel(kl, *corner(len(shown))) if kl else []),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
