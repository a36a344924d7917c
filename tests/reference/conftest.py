"""What the reference checks share. `scripts/test real` runs them.

ATTN_RUN names the binary, and ATTN_RUN_DATA the folder with wiki.test.raw and lambada_test.jsonl.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from selenium import webdriver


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

    @contextmanager
    def serving(self, *arguments, key=""):
        """Gives the address of a server on loopback."""
        command = [str(word) for word in (self.path, "serve", "--port", 0, *arguments)]
        environment = {**os.environ, "ATTN_RUN_API_KEY": key}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                address = server.stdout.readline().strip()
                assert address, "the server did not start"
                yield address
            finally:
                server.terminate()
        assert server.returncode == 0


@pytest.fixture(scope="session")
def attn_run(pytestconfig):
    return Program(os.environ.get("ATTN_RUN") or pytestconfig.rootpath / "build/release/attn-run")


@pytest.fixture(scope="session")
def data():
    """The folder of evaluation text."""
    if not os.environ.get("ATTN_RUN_DATA"):
        pytest.skip("ATTN_RUN_DATA is not set; it names the folder of evaluation text")
    return Path(os.environ["ATTN_RUN_DATA"])


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # The sandbox cannot start as root, or in most containers.
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1440,1000"):
        options.add_argument(argument)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="session", autouse=True)
def without_gradients():
    with torch.no_grad():
        yield
