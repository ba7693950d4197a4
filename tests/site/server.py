"""A board of listings on loopback, newest first, which tests edit between crawls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PER_PAGE = 4
BLOCK = "<html><p>Are you a robot?</p></html>"


class Board:
    """Serves /list/N and /sitemap.xml, which lead to /item/ID and /extra/ID.

    A path in `answers` gives that instead: a status, a path to redirect to, a body, or a function
    that is called first. The key "*" stands for every path.
    """

    def __init__(self):
        self.items = {}
        self.order = []
        self.pinned = []
        """At the top of every page."""
        self.lastmods = {}
        self.answers = {}
        self.hits = []
        self.is_endless = False
        """Whether the last page links to an empty one."""
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.board = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def post(self, *numbers):
        for number in numbers:
            self.items[number] = {"id": number, "price": 100}
            self.order.insert(0, number)

    def withdraw(self, *numbers):
        for number in numbers:
            del self.items[number]
            self.order.remove(number)
            if number in self.pinned:
                self.pinned.remove(number)

    def bump(self, number):
        self.order.remove(number)
        self.order.insert(0, number)

    @property
    def item_hits(self):
        return self._hits_under("/item/")

    @property
    def list_hits(self):
        return self._hits_under("/list/")

    def respond(self, path):
        """A status, a path to redirect to, or a body."""
        self.hits.append(path)
        answer = self.answers.get(path, self.answers.get("*"))
        if callable(answer):
            answer = answer()
        if answer is not None:
            return answer
        if path == "/sitemap.xml":
            return self._sitemap()
        if path == "/captcha":
            return BLOCK
        kind, _, number = path[1:].partition("/")
        if kind == "list":
            return self._listing(int(number))
        if number and int(number) in self.items:
            return _article(self.items[int(number)])
        return 404

    def _hits_under(self, prefix):
        paths = [path for path in self.hits if path.startswith(prefix)]
        return sorted(int(path.removeprefix(prefix)) for path in paths)

    def _listing(self, page):
        numbers = self.order[(page - 1) * PER_PAGE : page * PER_PAGE]
        if not numbers:
            return "<html></html>"
        rows = [
            f"<li><a href='/item/{number}'></a>{_article(self.items[number])}</li>"
            for number in self.pinned + numbers
        ]
        if self.is_endless or page * PER_PAGE < len(self.order):
            rows.append(f"<nav><a href='/list/{page + 1}'></a></nav>")
        return "".join(rows)

    def _sitemap(self):
        return sitemap((f"{self.url}/item/{n}", self.lastmods.get(n)) for n in self.order)


def sitemap(entries, outer="urlset", inner="url"):
    rows = []
    for url, lastmod in entries:
        date = f"<lastmod>{lastmod}</lastmod>" if lastmod else ""
        rows.append(f"<{inner}><loc>{url}</loc>{date}</{inner}>")
    return f"<?xml version='1.0'?><{outer}>{''.join(rows)}</{outer}>"


def rows(*items):
    """A body that holds these items."""
    return "".join(map(_article, items))


def links(*paths):
    """A body that links to these pages, as a listing does to its items."""
    return "".join(f"<li><a href='{path}'></a></li>" for path in paths)


def _article(item):
    return f"<article>{json.dumps(item)}</article>"


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Killed crawls hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        answer = self.server.board.respond(path)
        body = b""
        if isinstance(answer, int):
            self.send_response(answer)
        elif answer.startswith("/"):
            self.send_response(302)
            self.send_header("Location", answer)
        else:
            self.send_response(200)
            body = answer.encode()
        self.send_header("Content-Type", "text/xml" if body.startswith(b"<?xml") else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
