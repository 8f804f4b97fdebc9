"""A file server on this machine that can misbehave as real hosts do."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = b"\n<!DOCTYPE html><html>Google Drive can't scan this file for viruses.</html>"
FORM = b"""<html><form id="download-form" action="/a.zip" method="get"><input type="submit" value="Download anyway">
<input type="hidden" name="confirm" value="t"><input type="hidden" name="uuid" value="a&amp;b"></form></html>"""


class Clock:
    """This stands in for the module `time`, and notes each pause in place of taking it."""

    def __init__(self):
        self.pauses = []

    def sleep(self, seconds):
        self.pauses.append(seconds)

    def monotonic(self):
        return sum(self.pauses)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, asked = (
            self.path.lstrip("/").partition("?")[0],
            re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")),
        )
        faults = self.server.faults.get(name)
        fault, content = faults.pop(0) if faults else None, self.server.files.get(name)
        start = int(asked[1]) if asked and fault not in ("no ranges", "no ranges, cut") else 0
        self.server.requests.append((name, start))
        self.server.paths.append(self.path)
        if fault == "hang up":
            return None
        if fault == "silence":
            return self.rfile.read()  # until the client gives up
        if fault == "cut, no length":
            return self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + content[: len(content) // 2])
        if isinstance(fault, tuple):
            return self.answer(*fault)
        if fault == "form":
            return self.answer(200, FORM, {"Content-Type": "text/html"})
        if fault in ("page", "disguised page"):
            return self.answer(200, PAGE, {"Content-Type": "text/html"} if fault == "page" else {})
        if content is None or isinstance(fault, int):
            return self.answer(fault or 404, b"")
        if start >= len(content):
            return self.answer(416, b"", {"Content-Range": f"bytes */{len(content)}"})
        return self.answer(206 if start else 200, content[start:], cut=fault in ("cut", "no ranges, cut"))

    def answer(self, status, body, headers=(), cut=False):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    """`faults[name]` lists what goes wrong in its next answers, and `requests` has each (name, first byte).

    A fault is a word that `Handler` knows, a status, or a whole answer as (status, body, headers).
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.paths = dict(files), {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
