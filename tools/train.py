"""Run `dtd train` with the same arguments."""

import sys

from dtd_yolo.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
