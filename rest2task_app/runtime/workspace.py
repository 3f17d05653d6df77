"""What makes a long computation repeatable and lets it resume."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    seed: int = 0
    prefix: Path | None = None  # of its checkpoints; without one, none are kept

    def checkpoint(self, stage: str) -> Path | None:
        return self.prefix and self.prefix.with_name(f"{self.prefix.name}-{stage}.checkpoint")

    def clear(self) -> None:
        if pattern := self.checkpoint("*"):
            for path in pattern.parent.glob(pattern.name):
                path.unlink(missing_ok=True)
