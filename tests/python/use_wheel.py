"""Uses an installed package and its program, with each library that is loaded on demand.

usage: use_wheel.py PROGRAM   (a build of the same commit; scripts/check_wheel runs this)

It does not import ssl, hashlib or readline, so those libraries are loaded only for attn-run.
"""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import attn_run

STORY = ["--quiet", "--prompt", "Once upon a time", "-n", "12"]
installed = Path(sys.executable).with_name("attn-run")
expected = subprocess.check_output([sys.argv[1], *STORY], text=True, env={})

model = attn_run.Model()
assert model.generate("Once upon a time", max_tokens=12)["text"] + "\n" == expected
assert subprocess.check_output([installed, *STORY], text=True) == expected
assert Path(attn_run.__file__).with_name("py.typed").exists()

serving = subprocess.Popen([installed, "serve", "--port", "0", "--quiet"], stdout=subprocess.PIPE, text=True)
try:
    with socket.create_connection(("127.0.0.1", int(serving.stdout.readline().split(":")[-1]))) as visitor:
        visitor.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert visitor.recv(64).startswith(b"HTTP/1.1 200")
finally:
    serving.kill()

seen = model.attention("Once upon a time")
assert abs(seen.weights.sum(axis=-1) - 1).max() < 1e-5
seen.save("page.html")  # libcrypto
assert 'class="matrix"' in Path("page.html").read_text()


def refuse_all(listener):
    while True:
        with listener.accept()[0] as client:
            requests.append(client.recv(65536))
            client.sendall(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")


requests = []
hub = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=refuse_all, args=[hub], daemon=True).start()
os.environ.update(HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}", HF_HUB_OFFLINE="0", no_proxy="*")
os.environ["HF_HOME"] = os.environ["HF_HUB_CACHE"] = "hub"
try:
    attn_run.Model("nobody/nothing")  # libcurl
except attn_run.Error as error:
    assert b"nobody/nothing" in b"".join(requests), error
else:
    sys.exit("a model that does not exist was opened")

keyboard, terminal = os.openpty()
streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
with subprocess.Popen(
    [installed, "-i", "--quiet"], env=os.environ | {"TERM": "xterm"}, **streams
) as chat:  # libedit
    os.close(terminal)
    shown = b""
    while b"> " not in shown:
        shown += os.read(keyboard, 4096)
    chat.kill()
