"""Run `dtd flops` with the same arguments."""

import sys

from dtd_yolo.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["flops", *sys.argv[1:]]))
