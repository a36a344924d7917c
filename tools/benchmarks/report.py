"""The results as tables."""

from benchmarks.models import MODELS
from benchmarks.results import OURS, PEERS, Results, Row
from benchmarks.table import format_figure, format_megabytes, format_table
from benchmarks.workloads import WORKLOADS

MEMORY_WORKLOADS = ("decode", "long-prefill", "batch", "gguf-decode", "paragraphs", "beams")
KL_TITLES = {"q8": "8-bit", "q4": "4-bit", "q4k": "q4 against Q4_K_M", "gguf": "a Q4_K_M file"}
ERROR_TITLES = {"embedding": "1 - mean cosine to f32", "translation": "share of translations unlike f32's"}


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _speed_table(rows: dict[str, Row], engines: list[str]) -> str:
    rivals = ["llama.cpp"] if "llama.cpp" in engines else []
    lines = []
    for name, workload in WORKLOADS.items():
        if row := rows.get(name):
            speeds = [row.best(engine) for engine in engines]
            if workload.counts == "process":
                speeds = [speed and 1000 / speed for speed in speeds]
            figures = [format_figure(speed) if speed else "" for speed in speeds]
            ours, theirs = row.best(OURS), [row.best_peer(), *map(row.best, rivals)]
            ratios = [ours / speed if ours and speed else None for speed in theirs]
            lines.append([row.title, *figures, *map(_times, [*ratios, row.median_ratio()])])
    against = [f"vs {name}" for name in ("best peer", *rivals)]
    return format_table(["tokens/s", *engines, *against, "median round"], lines)


def _cost_table(rows: dict[str, Row], kl: dict[str, dict[str, float]], engines: list[str], task: str) -> str:
    lines = []
    for row in filter(None, map(rows.get, MEMORY_WORKLOADS)):
        sizes = [format_megabytes(row.peak_bytes[name]) if name in row.peak_bytes else "" for name in engines]
        lines.append([f"peak MB, {row.title}", *sizes])
    for precision, found in sorted(kl.items(), reverse=True):
        figures = [f"{found[name]:#.2g}" if name in found else "" for name in engines]
        lines.append([ERROR_TITLES.get(task, f"KL, {KL_TITLES[precision]}"), *figures])
    return format_table(["lower is better", *engines], lines) if lines else ""


def format_report(results: Results) -> str:
    parts = [results.machine, ", ".join(f"{name} {version}" for name, version in results.versions.items())]
    for name in dict.fromkeys([*MODELS, *results.rows]):
        rows, kl = results.rows.get(name, {}), results.kl.get(name, {})
        measured = set().union(*(row.speeds for row in rows.values()), *kl.values())
        engines = [engine for engine in (OURS, *PEERS) if engine in measured]
        if engines:
            speeds = _speed_table(rows, engines) if rows else ""
            costs = _cost_table(rows, kl, engines, MODELS[name].task if name in MODELS else "generation")
            parts += [f"### {MODELS[name].title if name in MODELS else name}", speeds, costs]
    return "\n\n".join(filter(None, parts))
