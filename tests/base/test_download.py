"""Downloads, from a server of our own on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import here

from foil_edge import FoilError
from foil_edge.base.download import CHECKPOINTS, Checkpoint, download

CONTENT = np.random.default_rng(0).bytes(300_000)


class Release(BaseHTTPRequestHandler):
    def do_GET(self):
        case = self.path.split("/")[1]
        if case in ("moved", "moved-twice", "loop"):
            self.send_response(302)
            target = {"moved": "whole", "moved-twice": "moved", "loop": "loop"}[case]
            self.send_header("Location", f"/{target}/weights.pt")
            return self.end_headers()
        if case == "absent":
            return self.send_error(404)
        self.send_response(200)
        if case != "cut-unannounced":
            self.send_header("Content-Length", str(len(CONTENT) * (3 if case == "longer" else 1)))
        self.end_headers()
        bodies = {"whole": CONTENT, "other": CONTENT[::-1], "longer": CONTENT * 3}
        self.wfile.write(bodies.get(case, CONTENT[:100_000]))

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Release) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def as_mn04(case):
            url = f"http://127.0.0.1:{server.server_port}/{case}/weights.pt"
            checkpoint = Checkpoint(url, len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
            monkeypatch.setitem(CHECKPOINTS, "mn04", checkpoint)

        yield as_mn04
        server.shutdown()


@pytest.mark.parametrize("case", ["whole", "moved", "moved-twice"])
def test_redirects_are_followed(serve, tmp_path, case):
    serve(case)
    assert download("mn04", tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("cut", "broke off after 100,000 of 300,000"),
        ("cut-unannounced", "broke off after 100,000 of 300,000"),
        ("other", "does not match its SHA-256"),
        ("longer", "does not match its SHA-256"),
        ("absent", "404"),
        ("loop", "could not be downloaded"),
    ],
)
def test_a_bad_download_is_named_and_leaves_no_file(serve, tmp_path, case, cause):
    serve(case)
    with pytest.raises(FoilError, match=cause):
        download("mn04", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_failed_pull_leaves_no_base(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("FOIL_HOME", str(tmp_path))
    serve("whole")
    assert "not a PyTorch checkpoint" in here("pull", ok=False).stderr
    assert [path.name for path in tmp_path.glob("[!.]*")] == []
    assert "no base yet" in here("info", "base", ok=False).stderr
