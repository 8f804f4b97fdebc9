"""This runs one job, in the warm process if there is one."""

import sys

from denseuq.study.warm import hand_over

status = hand_over()
if status is None:
    from denseuq.study.command import main

    status = main()
sys.exit(status)
