import platform
import subprocess
import sys

import pytest

RESIDENT_MB = """
import numpy, psutil
from rest2task_app.runtime import allocator

def show():
    print(psutil.Process().memory_info().rss / 1e6)

allocator.keep_freed_memory()
show()
numpy.ones(100_000_000, bool)
show()
allocator.release_freed_memory()
show()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes glibc")
def test_freed_memory_is_kept_until_it_is_released():
    printed = subprocess.check_output([sys.executable, "-c", RESIDENT_MB], text=True)
    before, kept, released = map(float, printed.split())
    assert kept - before == pytest.approx(100, abs=10)
    assert released - before < 10
