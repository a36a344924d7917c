"""The arithmetic and the bookkeeping of tools/compare, on made-up engines."""

import json
import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.chart import draw_chart
from benchmarks.engines.engine import Setup
from benchmarks.models import MODELS
from benchmarks.report import format_report
from benchmarks.results import Results, Row
from benchmarks.rounds import Rounds
from benchmarks.texts import Texts
from benchmarks.tuning import Tuning
from benchmarks.workers.reference import mean_kl, write_reference
from benchmarks.workers.run_texts import sorted_batches
from benchmarks.workloads import WORKLOADS, Timing

MODEL = MODELS["smollm2-135m"]


class Steady:
    """An engine with a fixed prefill and decode speed for each setting."""

    def __init__(self, name, **speeds):
        self.name, self.is_peer, self.speeds, self.runs = name, name != "attn-run", speeds, 0

    def setups(self, model, workload):
        return [Setup(Path(__file__), setting) for setting in self.speeds]

    def time(self, setup, shapes):
        self.runs += len(shapes)
        prefill, decode = self.speeds[setup.setting]
        return [Timing(s.sequences * s.prompt / prefill, s.sequences * s.decode / decode, 0) for s in shapes]


def play(engines, names, tuning, count):
    workloads = [WORKLOADS[name] for name in names]
    rounds = Rounds(workloads, drops_laggards=True)
    for engine in engines * count:
        rounds.take_turn(engine, tuning.best_trials(engine, MODEL, workloads))
    return rounds.rows


def test_each_workload_runs_with_its_own_best_setting(tmp_path):
    engine = Steady("llama.cpp", reads=(1000, 10), writes=(100, 50))
    Tuning(tmp_path / "tuning.json").tune(engine, MODELS["gpt2"], [WORKLOADS["prefill"], WORKLOADS["decode"]])
    rows = play([engine], ["prefill", "decode"], Tuning(tmp_path / "tuning.json"), 1)
    assert rows["prefill"].best("llama.cpp") == pytest.approx(1000)
    assert rows["decode"].best("llama.cpp") == pytest.approx(50)


def test_only_a_slow_peer_far_behind_another_is_dropped(tmp_path):
    speeds = {"attn-run": 10, "llama.cpp": 100, "openvino": 90, "transformers": 10}
    engines = [Steady(name, only=(speed, speed)) for name, speed in speeds.items()]
    play(engines, ["long-prefill", "deep-decode"], Tuning(tmp_path / "tuning.json"), 3)
    assert [engine.runs for engine in engines] == [3, 3, 3, 1]


def test_the_ratio_is_to_the_best_peer_and_survives_saving(tmp_path):
    row = Row("prefill", {"attn-run": [500, 600], "llama.cpp": [100], "openvino": [240, 200]})
    Results("a <CPU>", rows={MODEL.name: {"prefill": row}}).save(tmp_path / "results.json")
    results = Results.load(tmp_path / "results.json")
    cells = format_report(results).splitlines()[-1].replace("|", " ").split()
    assert cells == ["prefill", "600", "100", "240", "2.50x", "6.00x", "2.54x"]
    chart = ElementTree.fromstring(
        draw_chart(MODEL.title, results.machine, results.rows[MODEL.name], {}, "8 bits")
    )
    assert "prefill: 2.5× the best peer" in list(chart.itertext())


def test_the_median_round_pairs_speeds_and_takes_the_hardest_peer():
    row = Row(
        "decode", {"attn-run": [100, 400, 90], "ik_llama.cpp": [50, 100, 60], "llama.cpp": [10, 500, 30]}
    )
    assert row.median_ratio() == 2


def test_a_users_file_is_run_by_both_sides_and_only_ours_drafts(pytestconfig, tmp_path):
    def program(name, script):
        path = tmp_path / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >>{tmp_path}/calls\n{script}\n')
        path.chmod(0o755)

    program(
        "attn-run",
        """case $1 in
        info) echo '{"context":1024}';;
        bench) echo '{"prefill_tokens_per_s":900,"decode_tokens_per_s":60}';;
        generate) echo 'output  0.100 s, 16 tokens, 160.0 tokens/s' >&2;;
        esac""",
    )
    program(  # Repacking helps it to read, and hinders its writing.
        "llama-batched-bench",
        """case $* in *-rtr*) reads=300 writes=20;; *) reads=200 writes=40;; esac
        for row in '64 | 0' '1 | 16'; do
          echo "|  $row | 1 | 7 | 0.5 |  $reads.00 | 0.5 |  $writes.00 | 1 | 2 |"
        done""",
    )
    model, draft = tmp_path / "mine.gguf", tmp_path / "small.gguf"
    model.touch()
    draft.touch()
    options = (
        "--engines attn-run,ik_llama.cpp --workloads prefill,decode,draft,q4-decode --prefill 64 --decode 16"
    )
    command = [sys.executable, pytestconfig.rootpath / "tools/compare", *options.split(), "--rounds", "1"]
    command += ["--gguf", model, "--draft-model", draft, "--work", tmp_path / "work"]
    subprocess.run([*command, "--attn-run", tmp_path / "attn-run", "--ik-llama-cpp", tmp_path], check=True)

    rows = json.loads((tmp_path / "work/results.json").read_text())["rows"]["mine.gguf"]
    speeds = {name: [round(rounds[0]) for rounds in row["speeds"].values()] for name, row in rows.items()}
    assert speeds == {"prefill": [900, 300], "decode": [60, 40], "draft": [160, 40]}
    runs = [call for call in (tmp_path / "calls").read_text().splitlines() if " -t " in call]
    assert all(f"-m {model} " in call for call in runs)
    assert [call.split()[:2] for call in runs if f"--draft-model {draft}" in call] == [
        ["attn-run", "generate"]
    ]


def test_kl_counts_the_second_half_of_each_window(tmp_path):
    def logits(first_half, second_half):
        return lambda window: np.log(np.array([first_half] * 4 + [second_half] * 4, dtype=np.float32))

    truth = [0.5, 0.25, 0.25]
    write_reference(tmp_path / "reference", np.zeros((2, 8), np.int32), 3, logits(truth, truth))
    found = mean_kl(tmp_path / "reference", logits([0.01, 0.01, 0.98], [0.25, 0.25, 0.5]))
    assert found == pytest.approx(0.25 * math.log(2), abs=1e-4)


def test_texts_are_picked_evenly_and_read_as_typed():
    lines = [
        f" Well @-@ known ( no . {n} ) , it 's said . It has one two three four five six {n} ."
        for n in range(4)
    ]
    wikitext = " = Title = \n \n" + "\n".join(lines)
    assert Texts("paragraphs", 1).pick(wikitext) == [
        "Well-known (no. 0), it's said. It has one two three four five six 0."
    ]
    assert Texts("sentences", 2, "say: ").pick(wikitext) == [
        f"say: It has one two three four five six {n}." for n in (0, 2)
    ]


def test_a_peers_batches_hold_texts_of_like_length_within_their_size():
    assert sorted_batches([3, 9, 4, 30, 10, 2], 20) == [[3], [4, 1], [2, 0, 5]]
