"""The log of a run: a line of JSON for each step, from which the run can be rebuilt."""

import json
import os
from pathlib import Path
from typing import Any

from rest2task_app.errors import InputError

Record = dict[str, Any]

FORMAT = 1  # of the log


def read_journal(path: Path) -> list[Record]:
    """Read a run's log.

    Lines that a crash or a full disk cut short are passed over.
    """
    records = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            records.append(json.loads(line))
        except ValueError:
            continue
    records = [record for record in records if isinstance(record, dict) and "event" in record]
    if records and records[0]["event"] != "start":
        raise InputError(f"{path} has lost its first line. Restore it from a copy.")
    if records and records[0].get("format", FORMAT) > FORMAT:
        raise InputError(f"{path} was written by a newer rest2task. Upgrade rest2task.")
    return records


def append(path: Path, record: Record) -> None:
    """Add a line to a log, also after one that a kill cut short."""
    with path.open("ab+") as stream:
        if stream.tell() and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n":
            stream.write(b"\n")
        stream.write(json.dumps(record).encode() + b"\n")
