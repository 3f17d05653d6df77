"""Serve the operator's page to this computer alone. Nothing can be changed through it.

An open page listens to a stream of server-sent events. The loop's last state is pushed before the
command exits, so it reaches even a tab in the background, whose timers the browser slows.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import Any

LOOPBACK = "127.0.0.1"
SCRIPT = "adaptive_operator.js"
INTERVAL = 1.0  # seconds between two events
TIMEOUT = 10.0  # seconds, after which a browser that does not read is given up
RECONNECTION = 5.0  # seconds that an open page gets to find a resumed loop
log = logging.getLogger(__name__)


class PageServer(ThreadingHTTPServer):
    """Serves what `page` returns, and keeps count of the pages that are open."""

    def __init__(self, page: Callable[[], str], port: int) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.page, self.closing = page, threading.Event()
        self._started, self._listeners = time.monotonic(), 0
        self._changed = threading.Condition()

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/"

    def await_listener(self) -> None:
        """Let an open page reconnect: a resumed loop may have nothing left to do but end."""
        left = self._started + RECONNECTION - time.monotonic()
        with self._changed:
            self._changed.wait_for(lambda: self._listeners, left)

    def say_goodbye(self) -> None:
        """Send every open page the last state, and end its stream."""
        self.closing.set()
        with self._changed:
            self._changed.wait_for(lambda: not self._listeners, TIMEOUT)

    @contextmanager
    def listener(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._listeners += change
            self._changed.notify_all()


@contextmanager
def serving(page: Callable[[], str], port: int) -> Iterator[PageServer]:
    """Serve a page from another thread. A port that is taken must not hold up a scan."""
    try:
        server = PageServer(page, port)
    except OSError as error:
        server = PageServer(page, 0)
        log.warning(
            "Port %d cannot be used (%s). Open the operator's page at %s instead.",
            *(port, error.strerror, server.address),
        )
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            server.say_goodbye()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = TIMEOUT

    def do_GET(self) -> None:
        with suppress(ConnectionError, TimeoutError):  # the page was closed
            # A web site can give its own name to this address, and would then be let in.
            if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
                self.send_error(403)
            elif self.path == "/":
                self._send("text/html", self.server.page())
            elif self.path == f"/{SCRIPT}":
                script = resources.files("rest2task_app.reports") / "templates" / SCRIPT
                self._send("text/javascript", script.read_text("utf-8"))
            elif self.path == "/events":
                with self.server.listener():
                    self._stream()
            else:
                self.send_error(404)

    def _send(self, kind: str, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode(errors="replace"))

    def _stream(self) -> None:
        """Send the page when it has changed, and otherwise null as a sign of life."""
        self._send("text/event-stream", "")
        sent = None
        while True:
            last, page = self.server.closing.is_set(), self.server.page()
            self.wfile.write(f"data: {json.dumps(None if page == sent else page)}\n\n".encode())
            if last:
                return
            sent = page
            self.server.closing.wait(INTERVAL)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
