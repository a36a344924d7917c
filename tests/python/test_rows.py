"""Many rows, against `batch` and `score --input`."""

import itertools

import numpy
import pandas
import pytest

import attn_run

TEXTS = [f"Tom had {count} red balls" + ", and a cat" * (count % 5) for count in range(30)]


def without(name, lines):
    return [{key: value for key, value in line.items() if key not in ("check", name)} for line in lines]


def test_sampled_rows_are_the_lines_of_batch(program):
    rows = [{"id": i, "prompt": text, "max_tokens": i % 7, "topic": "toys"} for i, text in enumerate(TEXTS)]
    rows[3]["seed"] = 99
    expected = program("batch", "--temp", 1, "--seed", 5, rows=rows)
    model = attn_run.Model(batch_size=2)
    assert model.generate(iter(rows), temperature=1, seed=5) == without("check", expected)


def test_greedy_rows_are_what_each_gives_alone(tiny, program):
    expected = [program("-p", text, "-n", 6, "--temp", 0, "--json")[0] for text in TEXTS[:3]]
    for rows in (
        TEXTS[:3],
        tuple(TEXTS[:3]),
        numpy.array(TEXTS[:3]),
        pandas.Series(TEXTS[:3], index=[7, 8, 9]),
    ):
        assert tiny.generate(rows, max_tokens=6, temperature=0) == expected
    assert tiny.generate([]) == []


def test_a_data_frame_gives_its_rows_and_an_empty_cell_sets_nothing(tiny, program):
    day = pandas.Timestamp("2020-01-02")
    frame = pandas.DataFrame({"prompt": TEXTS[:2], "max_tokens": [2, None], "date": [day, day]})
    expected = program("batch", "-n", 5, rows=[{"prompt": TEXTS[0], "max_tokens": 2}, {"prompt": TEXTS[1]}])
    found = tiny.generate(frame, max_tokens=5)
    assert [result["token_ids"] for result in found] == [line["token_ids"] for line in expected]
    assert found[0]["meta"] == {"date": day}


def test_a_row_may_ask_for_raw(chat, chat_id, program):
    expected = program("-m", chat_id, "--raw", "-p", "Hi", "-n", 2, "--json")
    assert chat.generate([{"prompt": "Hi", "raw": True}], max_tokens=2) == expected


def test_a_misspelt_field_is_pointed_out_once(tiny, caplog):
    tiny.generate([{"prompt": "a", "max_token": 1, "label": 0}] * 3, max_tokens=1)
    assert ["Did you mean max_tokens?" in message for message in caplog.messages] == [True]


def test_scores_are_the_lines_of_score(tiny, program):
    rows = [
        {"prompt": "It was", "continuation": " cold", "source": "a"},
        {"prompt": "It was ", "choices": ["hot", "a dog"]},
        {"text": "The dog ran home."},
    ]
    expected = without("id", program("score", "--input", "-", "--no-bos", rows=rows))
    assert tiny.score(rows, bos=False) == expected
    assert tiny.score(rows[0], bos=False) == expected[0]
    assert tiny.score("The dog ran home.", bos=False) == expected[2]
    assert without("meta", tiny.score(pandas.DataFrame(rows), bos=False)) == without("meta", expected)


def test_a_conversation_is_scored_as_one_row(chat, chat_id, program):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = [
        {"messages": messages},
        {"messages": messages, "continue_final_message": True, "continuation": "!"},
    ]
    expected = without("id", program("score", "-m", chat_id, "--input", "-", rows=rows))
    assert [chat.score(messages), chat.score(rows[1])] == expected


def test_a_long_text_is_cut_only_on_request(tiny, program):
    text = "cat " * 900
    with pytest.raises(attn_run.Error, match="512"):
        tiny.score(text)
    expected = without("id", program("score", "--input", "-", "--truncate", rows=[{"text": text}]))
    assert tiny.score([text], truncate=True) == expected


def test_an_endless_source_is_read_only_a_little_ahead():
    numbers = itertools.count()
    results = attn_run.Model(batch_size=2).generate_each((f"{n} cats" for n in numbers), max_tokens=2)
    assert next(numbers) == 0
    assert len(list(itertools.islice(results, 50))) == 50
    assert next(numbers) < 100


def test_a_bad_row_is_named_and_loses_no_result_before_it(tiny):
    rows = ["One", "Two", {"id": "long", "prompt": "cat " * 900}, None, "Five"]
    with pytest.raises(attn_run.Error, match=r"rows\[2\]: .*512") as caught:
        tiny.generate(rows, max_tokens=3, temperature=0)
    good = tiny.generate(["One", "Two", "Five"], max_tokens=3, temperature=0)
    assert caught.value.results == good[:2]

    *start, long, empty, last = tiny.generate(rows, max_tokens=3, temperature=0, errors="return")
    assert [*start, last] == good
    assert long["id"] == "long" and "512" in long["error"]
    assert "found None" in empty["error"]


def test_a_bar_is_drawn_when_asked_for_but_not_into_a_pipe(tiny, capsys):
    tiny.generate(TEXTS, max_tokens=1)
    assert capsys.readouterr() == ("", "")
    tiny.score(TEXTS, progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "30/30" in err
