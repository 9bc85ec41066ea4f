"""Run `dtd test` with the same arguments."""

import sys

from dtd_yolo.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
