"""The operator's page. It is served to this computer alone, and changes nothing."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

from rest2task_app.adaptive.live.loop import Loop
from rest2task_app.adaptive.live.measurement import MOTION, SPIKE
from rest2task_app.arrays import Array
from rest2task_app.reports.page import render

LOOPBACK = "127.0.0.1"
SILENT_VOLUMES = 3  # without a file, after which the page raises the alarm
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trace:
    """A line in a box of 100 by 100, whose half height is the limit."""

    title: str
    points: str
    latest: float | None
    limit: float

    @classmethod
    def of(cls, title: str, shares: Array, values: Array, limit: float) -> "Trace":
        heights = 100 - 50 * np.minimum(values / limit, 2)
        points = " ".join(f"{100 * x:.2f},{y:.1f}" for x, y in zip(shares, heights, strict=True))
        return cls(title, points, float(values[-1]) if len(values) else None, limit)


def operator_page(loop: Loop) -> str:
    """Render the run's present state."""
    history = loop.view
    experiment, timing = history.experiment, history.experiment.timing
    measured, estimate = loop.estimate(history)
    records = [history.volumes[number] for number in measured.numbers]
    shares = measured.numbers / timing.volumes(timing.blocks)
    seconds = np.array([record["seconds"] for record in records])
    lags = np.array([record["arrived"] - record["volume"] * timing.tr for record in records])
    silent = time.time() - max((record["arrived"] for record in records), default=np.inf)
    threshold = experiment.processing.fd_threshold
    return render(
        "adaptive_operator.html",
        name=loop.files.name,
        history=history,
        total=timing.volumes(timing.blocks),
        silent=silent if silent > SILENT_VOLUMES * timing.tr else None,
        missing=max(history.position - len(records), 0),
        moved=int((measured.status == MOTION).sum()),
        spikes=int((measured.status == SPIKE).sum()),
        traces=[
            Trace.of("Framewise displacement (mm)", shares, measured.fd, threshold),
            Trace.of("Processing time (s)", shares, seconds, 0.25),
            Trace.of(
                "Delay of the export (s)", shares, lags - np.minimum.accumulate(lags), timing.tr
            ),
        ],
        estimate=estimate.to_dict("records"),
        published=list(history.published.values()),
    )


@contextmanager
def serving(page: Callable[[], str], port: int) -> Iterator[str]:
    """Yield the page's address. A port that is taken must not hold up a scan."""
    try:
        server = ThreadingHTTPServer((LOOPBACK, port), _handler(page))
    except OSError as error:
        log.warning("Port %d cannot be used (%s), so the page has another.", port, error.strerror)
        server = ThreadingHTTPServer((LOOPBACK, 0), _handler(page))
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()


def _handler(page: Callable[[], str]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            # A web site can give its own name to this address, and would then be let in.
            if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
                return self.send_error(403)
            if self.path != "/":
                return self.send_error(404)
            body = page().encode(errors="replace")
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)
            return None

        def log_message(self, format: str, *args: Any) -> None:
            log.debug(format, *args)

    return Handler
