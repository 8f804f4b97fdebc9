"""Run a denseuq command, and then print its peak memory in kB. This works on Linux.

A parent could not measure that, since a child's peak starts from its parent's.
"""

import atexit
from pathlib import Path

from denseuq.cli import main

if __name__ == "__main__":
    atexit.register(lambda: print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]))
    main()
