"""The `rest2task` command."""

import io
import logging
import sys
from collections.abc import Callable, Sequence

from rest2task_app.arguments import to_settings
from rest2task_app.cli.parser import parse_arguments
from rest2task_app.errors import InputError, ResourceError, UsageError

STATUSES = {UsageError: 2, InputError: 65, ResourceError: 74}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    given = parse_arguments(argv)

    def work() -> None:
        settings = to_settings(**given)
        from rest2task_app.runtime.allocator import keep_freed_memory
        from rest2task_app.workflows.run import run

        keep_freed_memory()
        run(settings)

    return exit_status(work, given["verbose"])


def exit_status(work: Callable[[], None], verbose: bool = False) -> int:
    """Do the work with logging to stderr, and turn a refusal into a message and a status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' labels, in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, log = logging.StreamHandler(), logging.getLogger("rest2task_app")
    start = "%(asctime)s" if verbose else "warning:"
    handler.setFormatter(logging.Formatter(f"{start} %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO if verbose else logging.WARNING)
    try:
        work()
    except (UsageError, InputError, ResourceError) as error:
        print(f"rest2task: error: {error}", file=sys.stderr)
        return next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    except KeyboardInterrupt:
        print("rest2task: interrupted. The same command resumes.", file=sys.stderr)
        return INTERRUPTED
    finally:
        log.removeHandler(handler)
    return 0
