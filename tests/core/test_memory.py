import subprocess
import sys

import pytest

PROGRAM = """
import psutil
from mapmend.core.memory import keep_freed_memory, release_memory
keep_freed_memory()
data = b"x" * 200_000_000
del data
kept = psutil.Process().memory_info().rss
release_memory()
print(kept - psutil.Process().memory_info().rss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc's heap is tuned")
def test_memory_that_was_kept_for_reuse_is_handed_back():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM])) > 150_000_000
