"""Threads, Ctrl-C, forks and exits. ENDLESS takes minutes, so it still runs unless it was cancelled."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

ENDLESS = {"max_tokens": -1, "ignore_eos": True}


def running(model):
    """Jobs left, once the engine has taken some more steps."""
    model.generate("Hi", raw=True, max_tokens=2)
    return model._session.running()


def test_threads_get_what_each_would_alone(tiny, program):
    rows = [{"prompt": f"Lily saw {n} birds", "max_tokens": 5 + n, "seed": n} for n in range(24)]

    def answer(row):
        if row["seed"] % 3 == 0:
            return "".join(tiny.stream(row, temperature=1))
        if row["seed"] % 3 == 1:
            return tiny.attention(row, temperature=1).result["text"]
        return tiny.generate([row], temperature=1)[0]["text"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, rows)) == [
            line["text"] for line in program("batch", "--temp", 1, rows=rows)
        ]


def test_a_stream_that_is_dropped_or_closed_frees_its_sequence(chat):
    for _ in chat.stream("Hi", **ENDLESS):
        assert running(chat) == 1
        break
    assert running(chat) == 0
    with chat.stream("Hi", **ENDLESS) as kept:
        next(kept)
    assert running(chat) == 0
    assert list(kept) == []


def test_rows_that_are_abandoned_are_cancelled(chat):
    def rows():
        yield "Hi"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        chat.generate(rows(), **ENDLESS)
    assert running(chat) == 0


@pytest.mark.parametrize("prompt", ["Hi", ["Hi", "Ho"]])
def test_ctrl_c_cancels_and_other_threads_run_meanwhile(chat, prompt):
    def interrupt():
        while chat._session.running() == 0:
            pass
        chat.generate("Hi", raw=True, max_tokens=1)
        os.kill(os.getpid(), signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt) as caught:
        threading.Thread(target=interrupt).start()
        chat.generate(prompt, **ENDLESS)
    signal.signal(signal.SIGINT, earlier)
    assert caught.traceback and running(chat) == 0


def test_ctrl_c_ends_a_download_that_hangs(script, tmp_path):
    source = """
        import signal, socket, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hub = socket.create_server(("127.0.0.1", 0))
        os.environ.update(HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}", no_proxy="*")
        os.environ.update(HF_HUB_OFFLINE="0")
        os.environ.update(HF_HOME=sys.argv[1], HF_HUB_CACHE=sys.argv[1], HF_HUB_ETAG_TIMEOUT="3000")
        clients = []
        def interrupt():
            clients.append(hub.accept())
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            attn_run.Model("nobody/nothing")
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            os._exit(0)
    """
    assert script(source, tmp_path).stdout == "interrupted\n"


def test_a_forked_child_uses_the_model_of_a_busy_parent(script):
    script("""
        model = attn_run.Model(threads=2)
        expected = model.generate("Tom", max_tokens=9)
        seen = model.attention("Tom ran")
        first = seen.head(0, 0)
        stream = model.stream("Lily", max_tokens=-1, ignore_eos=True)
        if (child := os.fork()) == 0:
            assert model.generate("Tom", max_tokens=9) == expected
            assert (seen.weights[0, 0] == first).all()
            try:
                next(stream)
            except attn_run.Error as error:
                sys.exit(0 if "forked" in str(error) else 1)
            sys.exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert next(stream) and model.generate("Tom", max_tokens=9) == expected
    """)


def test_python_exits_quietly_while_a_daemon_thread_generates(script):
    done = script("""
        import threading
        model = attn_run.Model()
        def work():
            while True:
                list(model.stream("Tom", max_tokens=-1, ignore_eos=True))
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        model.generate("Lily", max_tokens=20)
    """)
    assert done.stderr == ""
