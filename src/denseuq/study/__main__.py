import sys

from denseuq.study.warm import hand_over

if (status := hand_over()) is None:
    from denseuq.study.command import main

    status = main()
sys.exit(status)
