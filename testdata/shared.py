"""The folder of test data that lies outside the project, and its scripts."""

import os
import subprocess
import sys
from pathlib import Path

SHARED = Path(os.environ.get("REST2TASK_SHARED", Path(__file__).parents[2] / "shared"))


def script(name: str, *arguments: object) -> str:
    """Run one, and return what it prints."""
    if not (path := SHARED / name).exists():
        sys.exit(f"{path} is missing. Set REST2TASK_SHARED to the folder that holds {name}.")
    command = [sys.executable, "-B", str(path), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
