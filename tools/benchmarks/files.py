"""Files in the work folder, which an interrupted run must not leave half made."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def making(path: Path) -> Iterator[Path]:
    """Unless the file or folder exists, yields a place to make it, and moves it to `path` afterwards."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    partial.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    """A missing file reads as empty."""
    return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
