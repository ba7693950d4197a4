"""A made-up job board on loopback. Each day three listings come, three go, and one pays more.

It also prints the notifications that are sent to json://127.0.0.1:8765/notify.
"""

import argparse
import json
import secrets
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

ROLES = ["Data engineer", "Baker", "Night nurse", "Surveyor", "Bus driver", "Editor", "Welder"]
COMPANIES = ["Harbour Works", "Northfield Co-op", "Lantern Labs", "City Transit", "Oak & Ash"]
PROMOTED = 0
LISTED = 24
PER_DAY = 3
PER_PAGE = 8


def title(job):
    return ROLES[job % len(ROLES)]


def listing(job, day, visit):
    raised = job % PER_DAY == 1 and job < day * PER_DAY + LISTED // 2
    return (
        f'<li class="job" id="job-{job}">'
        f'<a href="/job/{job}?utm_campaign={visit}">{title(job)}</a> '
        f'<span class="company">{COMPANIES[job % len(COMPANIES)]}</span> '
        f'<span class="salary">{40_000 + job % 20 * 1_000 + raised * 2_500}</span></li>'
    )


def listings_page(page, day, visit):
    newest_first = range(day * PER_DAY + LISTED, day * PER_DAY, -1)
    jobs = [PROMOTED, *newest_first[(page - 1) * PER_PAGE : page * PER_PAGE]]
    more = f'<a class="next" href="/jobs?page={page + 1}">Next</a>'
    return (
        f"<time>{datetime.now(UTC).isoformat()}</time>"
        f"<ul>{''.join(listing(job, day, visit) for job in jobs)}</ul>"
        f"{more if page * PER_PAGE < LISTED else ''}"
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        job = url.path.removeprefix("/job/")
        page = parse_qs(url.query).get("page", ["1"])[0]
        if job.isdecimal():
            body = f"<h1>{title(int(job))}</h1><p>Full time. Quote reference {int(job)}.</p>"
        elif url.path in ("/", "/jobs") and page.isdecimal():
            body = listings_page(int(page), self.server.day(), secrets.token_hex(3))
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.replace("& ", "&amp; ").encode())
        return None

    def do_POST(self):
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"Notification: {notification['message']}", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serve(day, port=0, host="127.0.0.1"):
    """Serve the board as it stands on `day()`, and yield its URL."""
    with ThreadingHTTPServer((host, port), Handler) as server:
        server.day = day
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--day", type=int, help="stay on this day, and ignore the clock")
    parser.add_argument("--day-length", type=float, default=86_400, metavar="SECONDS")
    args = parser.parse_args()

    def today():
        if args.day is not None:
            return args.day
        return int(time.time() / args.day_length)

    with serve(today, args.port, args.host) as address, suppress(KeyboardInterrupt):
        print(f"Serving {address}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
