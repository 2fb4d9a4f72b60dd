import platform
import subprocess
import sys

import pytest

KEEP_THE_LAST_OF_MANY = """
from pathlib import Path
from itx.app.local.interpreter import give_back_large_values

def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1])

give_back_large_values()
size = 4_000_000
b"x" * (2 * size)
before = resident_pages()
values = [b"x" * size for _ in range(20)]
peak = resident_pages()
del values[:-1]
print((resident_pages() - before) / (peak - before))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_large_values_leave_the_process():
    share_kept = subprocess.check_output([sys.executable, "-c", KEEP_THE_LAST_OF_MANY])
    assert float(share_kept) < 0.25
