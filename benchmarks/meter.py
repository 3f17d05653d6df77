"""Time and memory of a whole command, with the processes that it starts."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
SAMPLING = 0.02  # seconds between readings of memory


@dataclass(frozen=True)
class Usage:
    seconds: float  # on the clock
    cpu_seconds: float  # far below `seconds` on one core, the machine was busy with something else
    own_cpu_seconds: float  # without the processes that it starts
    peak: float  # bytes resident, summed over the processes

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.peak / 1e9:.2f} GB"


def measure(module: str, *arguments: object, cores: int = 1, folder: Path | None = None) -> Usage:
    """Run `python -m module arguments`, with numerical libraries held to `cores` threads.

    The module is looked for in `folder` first.
    """
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | dict.fromkeys(THREADS, str(cores))
    readings, ended, before = [0], threading.Event(), os.times()
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        watcher = threading.Thread(target=_watch, args=(process.pid, readings, ended), daemon=True)
        watcher.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can still be read
        own = psutil.Process(process.pid).cpu_times()
        process.wait()
        seconds, after = time.perf_counter() - start, os.times()
        ended.set()
        watcher.join()
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
    cpu = sum(after[2:4]) - sum(before[2:4])
    return Usage(seconds, cpu, own.user + own.system, max(readings))


def _watch(pid: int, readings: list[int], ended: threading.Event) -> None:
    while not ended.is_set():
        with suppress(psutil.Error):
            tree = [root := psutil.Process(pid), *root.children(recursive=True)]
            for _ in range(25):  # listing the children costs far more than reading their memory
                readings.append(sum(process.memory_info().rss for process in tree))
                if ended.wait(SAMPLING):
                    return
        ended.wait(SAMPLING)
