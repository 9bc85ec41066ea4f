"""DTD-Fast on the same number of crops, trained by one process and by two.

python -m benchmarks.ranks CAMPUS_DIR
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import TOOLS_DIRECTORY, evaluate_model, run_command, save_results

NUM_CROPS = 48_000
NUM_EPOCHS = 6
# Pairs of the world size and the batch size per rank.
LAYOUTS = ((1, 32), (2, 16), (2, 32))


def measure_accuracy(data_directory: str, world_size: int, batch_size: int) -> dict:
    num_steps = NUM_CROPS // (world_size * batch_size)
    command = [TOOLS_DIRECTORY / "dist_train.sh", "dtd-fast", world_size]
    options = ["--device", "cpu", "--data", data_directory, "--steps", num_steps]
    cfg_options = [
        f"train_dataloader.batch_size={batch_size}",
        f"train_dataloader.batch_sampler.steps={num_steps // NUM_EPOCHS}",
        f"model.look_head.looks_per_step={batch_size}",
    ]
    with TemporaryDirectory() as work_dir:
        run_command(*command, *options, "--work-dir", work_dir, "--cfg-options", *cfg_options)
        report = evaluate_model(Path(work_dir, "best.pth"), data_directory)
    return {"steps": num_steps} | {key: report[key] for key in ("AP50", "AP50_interval", "AP50_95")}


def main(data_directory: str) -> None:
    os.environ.update(PYTHON=sys.executable, OMP_NUM_THREADS="1")
    results = {
        f"{world_size} x {batch_size}": measure_accuracy(data_directory, world_size, batch_size)
        for world_size, batch_size in LAYOUTS
    }
    save_results("ranks", results)


if __name__ == "__main__":
    main(sys.argv[1])
