from pathlib import Path

import pytest

import attn_run

STORY = "Tom had a red ball. Lily had a cat.\r\nThey went to the park."


def test_cite_gives_what_the_command_line_does(tiny, program, tmp_path):
    file = tmp_path / "story.txt"
    file.write_bytes(STORY.encode())
    (expected,) = program("cite", "--context", file, "-p", "Lily had a", "-n", 4, "--top", 2, "--json")
    assert tiny.cite("Lily had a", context=STORY, max_tokens=4, top=2) == expected


def test_rows_bring_their_own_document_and_answer(tiny):
    rows = [
        {"id": 7, "question": "Tom had a", "answer": "ball", "page": 3},
        {"prompt": "Who?", "context": ""},
    ]
    first, second = tiny.cite(rows, context=STORY, errors="return")
    assert first == {"id": 7, **tiny.cite("Tom had a", STORY, answer="ball"), "meta": {"page": 3}}
    assert "no sentence" in second["error"]


def test_a_path_is_not_taken_for_the_document(tiny):
    with pytest.raises(attn_run.Error, match="read_text"):
        tiny.cite("Who?", context=Path("story.txt"))
