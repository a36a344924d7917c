"""One cache serves both attn-run and huggingface_hub."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub._tree_cache import read_tree_cache

from checkpoints import GPT2


def tokenize(attn_run):
    return attn_run.json("tokenize", "-m", GPT2, "-p", "Hello there", "--json")["token_ids"]


def test_huggingface_hub_reads_what_we_fetched(attn_run, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    tokenize(attn_run)
    file = hf_hub_download(GPT2, "tokenizer.json", cache_dir=tmp_path, local_files_only=True)
    assert json.loads(Path(file).read_bytes())["model"]["vocab"]["Hello"] == 15496
    assert "tokenizer.json" in read_tree_cache(Path(file).parents[2], Path(file).parent.name)
    cache = scan_cache_dir(tmp_path)
    assert not cache.warnings
    assert [repo.repo_id for repo in cache.repos] == [GPT2]


def test_we_read_what_huggingface_hub_fetched(attn_run, tmp_path, monkeypatch):
    snapshot_download(GPT2, allow_patterns=["config.json", "*token*.json"], cache_dir=tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert tokenize(attn_run) == [15496, 612]
