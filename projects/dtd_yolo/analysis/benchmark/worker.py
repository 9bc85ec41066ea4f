"""The process that trains one benchmark run: `python -m` this module with the work directory.

Standard output carries only progress messages, and standard error everything else. On an error
the process also writes a one-line summary to `ERROR_FILE`.
"""

import os
import sys
from pathlib import Path

from mmengine.config import Config

from dtd_yolo.analysis.benchmark.results import summarize_error
from dtd_yolo.apis.train import build_training_runner
from dtd_yolo.utils.progress import console

CONFIG_FILE = "config.py"
ERROR_FILE = ".error"


def main(work_dir: Path) -> None:
    # Redirecting the file descriptor also covers native libraries and data loader workers.
    progress_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        cfg = Config.fromfile(work_dir / CONFIG_FILE)
        cfg.work_dir = str(work_dir)
        runner = build_training_runner(cfg, resume=True)
        # The data summary has been printed by now, and the benchmark prints its own once.
        console.file = progress_stream
        runner.train()
    except Exception as error:
        (work_dir / ERROR_FILE).write_text(summarize_error(error), "utf-8")
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
