"""`listen --web` on loopback, a client for its API, and Chromium."""

import json
import os
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

from rigs.process import Running, wait_until
from support import need_program


class Served(Running):
    def __init__(self, *arguments, port=0, **options):
        super().__init__(*arguments, "--web", port, **options)
        self.expect("ready")
        self.port = int(wait_until(lambda: re.search(r"page is at \S+:(\d+)/", self.stderr))[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    def request(self, path, body=None, **headers):
        """The status and the content. With a `body`, it is a POST."""
        headers = {"Content-Type": "application/json"} | headers
        content = None if body is None else json.dumps(body)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST" if content else "GET", path, content, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def api(self, name, body=None, **query):
        status, content = self.request(f"/api/{name}?{urlencode(query)}", body)
        assert status == 200, content
        return json.loads(content)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    flags = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need_program("chromium"),
            args=flags.split(),
            chromium_sandbox=os.geteuid() != 0,
        )
        with closing(browser):
            yield browser
