"""Pages on loopback, each after a delay."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    disable_nagle_algorithm = True  # or a page sent in two writes waits 40 ms for an ACK

    def do_GET(self):
        time.sleep(self.server.delay)
        body = self.server.page(self.path).encode()
        self.server.sizes.append(len(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/xml" if self.path.endswith(".xml") else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serve(page, delay=0.0):
    """A server with its `url`, and the `sizes` of what it has sent. `page` gets a path."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.page = page
        server.delay = delay
        server.sizes = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
