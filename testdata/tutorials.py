"""The commands in a tutorial's `console` blocks, and a way to run them as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
TUTORIALS = {name: DOCS / f"guide/tutorial-{name}.md" for name in ("patient", "study")}
# A line that starts with "$ ", the lines that continue it, and all up to the next one or the fence.
STEP = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ |```).*\n)*)", re.MULTILINE)


def run(command: str, folder: Path) -> str:
    """Run a shell command with this Python's scripts on the path, and return what it printed.

    What differs in every run is taken out: the folder's path, and the time in `.outdated/`.
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": path, "SLURM_CPUS_PER_TASK": "1", "LC_ALL": "C.UTF-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{done.stdout}")
    printed = done.stdout.replace(f"{folder.resolve()}/", "")
    return re.sub(r"(?<=\.outdated/)[\dT.-]+Z", "TIME", printed)
