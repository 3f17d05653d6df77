"""The command with batches of one person, so that a small study is spread as a large one is."""

import sys

from rest2task_app.cli.main import main
from rest2task_app.models import sums

if __name__ == "__main__":
    sums.SMALLEST_BATCH = 1
    sys.exit(main(sys.argv[1:]))
