"""What the reference checks share. `scripts/test real` runs them.

ATTN_RUN names the binary, and ATTN_RUN_DATA the folder with wiki.test.raw and lambada_test.jsonl.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch


class Program:
    """The binary under test. A run that fails also fails the test, with its stderr."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *arguments, stdin=""):
        """Returns stdout."""
        command = [str(word) for word in (self.path, *arguments)]
        result = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=900)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result.stdout.decode()

    def json(self, *arguments, stdin=""):
        return json.loads(self(*arguments, stdin=stdin))


@pytest.fixture(scope="session")
def attn_run(pytestconfig):
    return Program(os.environ.get("ATTN_RUN") or pytestconfig.rootpath / "build/release/attn-run")


@pytest.fixture(scope="session")
def data():
    """The folder of evaluation text."""
    if not os.environ.get("ATTN_RUN_DATA"):
        pytest.skip("ATTN_RUN_DATA is not set; it names the folder of evaluation text")
    return Path(os.environ["ATTN_RUN_DATA"])


@pytest.fixture(scope="session", autouse=True)
def without_gradients():
    with torch.no_grad():
        yield
