"""The files that the loop and the stimulus client exchange."""

import json
from pathlib import Path

from rest2task_app.adaptive.config import Timing
from rest2task_app.adaptive.live.journal import Record
from rest2task_app.adaptive.search.space import TaskSpace

VERSION = 1


def task_file(folder: Path, block: int) -> Path:
    """Name the file in which the loop publishes a block's task."""
    return folder / "tasks" / f"{block:04d}.json"


def shown_file(folder: Path, block: int) -> Path:
    """Name the file in which the client reports what it showed in a block."""
    return folder / "shown" / f"{block:04d}.json"


def message(block: int, plan: list[int], source: str, space: TaskSpace, timing: Timing) -> Record:
    """Compose a block's task file.

    `plan` holds the tasks of this block and all later ones. An empty one ends the run.
    """

    def entry(at: int, task: int) -> dict[str, object]:
        what = {"block": at, "task": space.names[task], "parameters": space.parameters(task)}
        return what | {"start": timing.start(at), "onset": timing.onset(at)}

    entries = [entry(at, task) for at, task in enumerate(plan, block)]
    first = entries[0] if entries else {"block": block, "task": None}
    durations = timing.model_dump(include={"instruction", "gap", "task", "response", "rest"})
    plan_of_block = {"stop": not plan, "source": source, "durations": durations}
    return {"protocol": VERSION, **first, **plan_of_block, "fallback": entries[1:]}


def read_message(path: Path) -> Record | None:
    """Read a file of the protocol. None until a whole one is there."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return content if isinstance(content, dict) else None
