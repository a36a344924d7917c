"""What the package's tests share. `scripts/test python` runs them, and ATTN_RUN names the program."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

import attn_run


@pytest.fixture(scope="session")
def program(pytestconfig):
    """Runs the command line, which is where expected values come from, and gives its lines of JSON."""
    path = os.environ.get("ATTN_RUN") or pytestconfig.rootpath / "build/release/attn-run"

    def run(*arguments, rows=()):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        done = subprocess.run([path, *map(str, arguments)], input=lines, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture(scope="session")
def tiny():
    return attn_run.Model()


@pytest.fixture(scope="session")
def chat_id():
    return "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def chat(chat_id):
    return attn_run.Model(chat_id)


@pytest.fixture(scope="session")
def script():
    """Runs source in a new Python, which must end well."""

    def run(source, *arguments):
        command = [sys.executable, "-c", "import attn_run, os, sys\n" + textwrap.dedent(source), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done

    return run
