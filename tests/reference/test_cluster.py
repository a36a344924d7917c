"""scripts/ray_batch.py on a real Ray cluster of two local nodes, and the commands of docs/batch.md."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

# Stands in for Slurm, and runs the tasks of `sbatch --wait --array=0-LAST SCRIPT...` in turn.
SBATCH = """
sbatch() {
  local last=${2#--array=0-}
  for ((task = 0; task <= last; task++)); do
    SLURM_ARRAY_TASK_ID=$task SLURM_ARRAY_TASK_MAX=$last SLURM_ARRAY_TASK_COUNT=$((last + 1)) "${@:3}"
  done
}
"""


@pytest.fixture(scope="module")
def cluster():
    """Two nodes of one CPU each, which talk to nothing but each other, on the loopback address."""
    # Not under pytest's own folder, where the paths of Ray's sockets would be too long.
    with (
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("HOME", home)  # for the cluster's token
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # means loopback only, on Linux too
        from ray.cluster_utils import Cluster

        # Even with the dashboard and usage statistics off, that process would query cloud metadata services.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}}
        quick_to_notice = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
        head = {"include_dashboard": False, "no_monitor": True, "_system_config": quick_to_notice}
        nodes = Cluster(initialize_head=True, head_node_args=node | head)
        try:
            nodes.add_node(**node)
            patch.setenv("RAY_ADDRESS", nodes.address)
            yield nodes
        finally:
            nodes.shutdown()


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


def test_no_result_is_lost_or_repeated_when_a_node_dies(attn_run, cluster, pytestconfig, tmp_path):
    rows = [json.dumps({"prompt": f"Row {number}", "samples": 1 + number % 3}) for number in range(60)]
    rows[17] = "not JSON"
    requests, results = tmp_path / "requests.jsonl", tmp_path / "results.jsonl"
    requests.write_text("\n".join(rows))
    batch = ["batch", "-m", pytestconfig.rootpath / "tests/fixtures/gpt2", "-n", "8", "--temperature", "1"]
    alone = subprocess.run([attn_run.path, *batch, "--input", requests], capture_output=True)
    assert (alone.returncode, alone.stdout.count(b"\n")) == (3, 118)

    # Each worker answers two chunks, leaves a mark, and holds the next until the node has been killed.
    wrapper = tmp_path / "held"
    wrapper.write_text(f"""#!/bin/bash
        [[ $* == *--split ]] && exec "{attn_run.path}" "$@"
        "{attn_run.path}" "$@" | while IFS= read -r line; do
          if ((++count > 8)); then
            touch "{tmp_path}/holding.$$"
            while [[ -d "{tmp_path}" && ! -e "{tmp_path}/killed" ]]; do sleep 0.1; done
          fi
          printf '%s\\n' "$line"
        done""")
    wrapper.chmod(0o755)
    script = [sys.executable, pytestconfig.rootpath / "scripts/ray_batch.py", "--chunk", "4"]
    command = [*script, "--input", requests, "--output", results, "--", wrapper, *batch]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as driver:
        try:
            wait_until(lambda: len(list(tmp_path.glob("holding.*"))) == 2, driver)
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            # A worker outlives its node for a moment, in which it could finish all the work.
            wait_until(lambda: "a worker was lost" in (tmp_path / "log").read_text(), driver)
            (tmp_path / "killed").touch()
            assert driver.wait(300) == 3, (tmp_path / "log").read_text()
        finally:
            (tmp_path / "killed").touch()
            driver.kill()

    assert results.read_bytes() == alone.stdout


@pytest.mark.usefixtures("cluster")
def test_the_commands_of_the_manual(attn_run, pytestconfig, tmp_path):
    manual = (pytestconfig.rootpath / "docs/batch.md").read_text()
    commands = "".join(re.findall(r"^```sh\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL))
    commands += attn_run("batch", "--help").partition("\nExamples:\n")[2]
    (tmp_path / "scripts").symlink_to(pytestconfig.rootpath / "scripts")
    path = os.pathsep.join(
        [str(Path(attn_run.path).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )

    script = ["bash", "-euxo", "pipefail", "-c", SBATCH + commands]
    run = subprocess.run(
        script, cwd=tmp_path, env=os.environ | {"PATH": path}, stderr=subprocess.PIPE, text=True, timeout=900
    )

    assert run.returncode == 0, run.stderr
    for line in re.findall(r"^```text\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)[0].splitlines():
        assert line in run.stderr
    assert_right_answers(tmp_path)
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "texts.jsonl").read_bytes()


@pytest.mark.usefixtures("cluster")
def test_an_array_from_ray_or_slurm_is_that_of_one_process(attn_run, pytestconfig, tmp_path):
    (tmp_path / "in.txt").write_text("".join(f"Text {number}\n" for number in range(100)))
    commands = """
        embed=("$0" embed -m "$1/tests/fixtures/mpnet")
        "${embed[@]}" --input in.txt -o one.npy
        "${embed[@]}" --input in.txt -o ray.npy --limit 10
        "$2" "$1/scripts/ray_batch.py" --chunk 4 --input in.txt --output ray.npy -- "${embed[@]}"
        cmp one.npy ray.npy
        cmp one.npy.jsonl ray.npy.jsonl
        SHARD_FORMAT=npy sbatch --wait --array=0-2 "$1/scripts/slurm_batch.sh" . "${embed[@]}" --input in.txt
    """
    script = ["bash", "-ec", SBATCH + commands, attn_run.path, pytestconfig.rootpath, sys.executable]
    subprocess.run(script, cwd=tmp_path, check=True, timeout=300)

    assert np.array_equal(np.load(tmp_path / "2-of-3.npy"), np.load(tmp_path / "one.npy")[2::3])


def assert_right_answers(folder):
    def lines(name):
        return [json.loads(line) for line in (folder / name).read_text().splitlines()]

    def column(name, title):
        with (folder / name).open(encoding="utf-8-sig", newline="") as table:
            return [row[title] for row in csv.DictReader(table)]

    for name in "labels.csv", "shots.csv", "calibrated.csv", "moods.csv":
        assert column(name, "answer") == ["Positive", "Negative", "Positive", "Negative"], name
    assert column("fields.csv", "quantity") == ["3", "12", "40"]
    assert column("fields.csv", "city") == ["Lisbon", "Osaka", "Lagos"]

    assert [result["id"] for result in lines("texts.jsonl")] == ["sea"] * 4 + ["owl"] * 4
    assert len({result["text"] for result in lines("texts.jsonl")}) == 8
    sea, owl = (result["text"].lower() for result in lines("results.jsonl"))
    assert re.search("sea|ocean|wave", sea) and "owl" in owl
    assert "Rome" in lines("openai.jsonl")[0]["response"]["body"]["choices"][0]["message"]["content"]
    assert sorted(file.name for file in (folder / "attention").iterdir()) == ["owl.json", "sea.json"]

    capital, water, pangram, planet = lines("scores.jsonl")
    assert (capital["greedy"], water["best"], planet["best"]) == (True, 0, 1)
    assert pangram["perplexity"] < 20
