"""Remember who is finished, so that a rerun passes over them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.runtime.cache import Cache, digest
from rest2task_app.runtime.tensors import as_array


@dataclass(frozen=True)
class Receipt:
    """It holds for the inputs that `key` names, while the outputs stay as they were written."""

    cache: Cache
    key: str

    def lines(self) -> list[str] | None:
        """What the user was told when the work was finished, or None if it must be done."""
        if (found := self.cache.find(self.key)) is None:
            return None
        signed = json.loads(found["signed"].tobytes())
        state = _state([Path(name) for name in signed["files"]])
        return signed["lines"] if state and state == signed["state"] else None

    def sign(self, files: Sequence[Path], lines: Sequence[str]) -> None:
        signed = {"files": list(map(str, files)), "state": _state(files), "lines": lines}
        self.cache.write(self.key, {"signed": as_array(json.dumps(signed).encode())})


def _state(files: Sequence[Path]) -> str:
    """Empty if a file is absent, as it is for a moment while another job replaces it."""
    try:
        return digest(list(files))
    except FileNotFoundError:
        return ""
