"""A stimulus client for rest2task-adaptive. Copy it beside your experiment.

`blocks` needs only Python's standard library. The rest is an example for PsychoPy:

    python stimulus_client.py OUTPUT_DIR/live/sub-01_task-tasks_run-1
"""

import contextlib
import itertools
import json
import sys
from pathlib import Path

EARLY = 0.25  # seconds before a block, at which its task is read
TRIGGER = "5"  # the key that the scanner sends at the start of a volume


def blocks(folder, wait_until):
    """Yield each block just before it starts, until the loop says stop.

    `wait_until(seconds)` returns when that long has passed since the scanner's first trigger.
    If the loop is late or dead, the task comes from the plan in its latest file.
    """
    folder = Path(folder)
    latest = json.loads((folder / "tasks" / "0001.json").read_bytes())
    for number in itertools.count(1):
        if (block := _planned(latest, number)) is None:
            return
        wait_until(block["start"] - EARLY)
        with contextlib.suppress(OSError, ValueError):
            latest = json.loads((folder / "tasks" / f"{number:04d}.json").read_bytes())
        if (block := _planned(latest, number)) is None:
            return
        _confirm(folder, block)
        yield {**block, "durations": latest["durations"]}


def _planned(message, number):
    plan = [] if message["stop"] else [message, *message["fallback"]]
    return next((block for block in plan if block["block"] == number), None)


def _confirm(folder, block):
    """Tell the loop what is shown. It reads the file again until it is whole."""
    with contextlib.suppress(OSError):
        path = folder / "shown" / f"{block['block']:04d}.json"
        path.write_text(json.dumps({"task": block["task"]}))


def main(folder):
    from psychopy import core, event, visual

    if not (Path(folder) / "tasks" / "0001.json").exists():
        sys.exit(f"{folder} has no first task. Start rest2task-adaptive run before this client.")
    window = visual.Window(fullscr=True, color="black")
    text = visual.TextStim(window)

    def show(words):
        text.text = words
        text.draw()
        window.flip()

    def wait_until(seconds):
        core.wait(max(seconds - clock.getTime(), 0))

    show("Waiting for the scanner")
    event.waitKeys(keyList=[TRIGGER])
    clock = core.Clock()
    show("+")
    for block in blocks(folder, wait_until):
        durations, end = block["durations"], block["onset"] + block["durations"]["task"]
        for onset, duration, words in (
            (block["start"], durations["instruction"], f"Next: {block['task']}"),
            (block["onset"], durations["task"], f"{block['task']} {block['parameters']}"),
            (end, durations["response"], "Respond"),
        ):
            if duration:
                wait_until(onset)
                show(words)  # your own task goes here
                wait_until(onset + duration)
                show("+")
    window.close()


if __name__ == "__main__":
    main(sys.argv[1])
