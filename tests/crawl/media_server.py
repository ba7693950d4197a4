"""Files on loopback, with the status that a test chooses for each."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits.append(self.path)
        self.server.is_answering.wait()
        status = self.server.statuses.get(self.path, 200)
        if status is None:
            return  # the connection is closed without an answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.bodies.get(self.path, self.path.encode()))

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A crawl that is stopped leaves its connections."""


@contextmanager
def serve_files():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.hits = []
        server.statuses = {}
        server.bodies = {}
        server.is_answering = threading.Event()
        server.is_answering.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_answering.set()
        server.shutdown()
