"""Train a config on campus with its defaults, then test it, export it and test the export.

python -m benchmarks.campus CONFIG CAMPUS_DIR WORK_DIR
"""

import sys
from pathlib import Path

from benchmarks.common import evaluate_model, run_dtd, save_results


def main(config_name: str, data_directory: str, work_dir: str) -> None:
    checkpoint_path = Path(work_dir, "best.pth")
    onnx_path = Path(work_dir, f"{config_name}.onnx")
    training_cost = run_dtd("train", config_name, "--data", data_directory, "--work-dir", work_dir)
    run_dtd("export", checkpoint_path, "--out", onnx_path)
    results = {
        "training": training_cost,
        "checkpoint": evaluate_model(checkpoint_path, data_directory),
        "exported AP50": evaluate_model(onnx_path, data_directory)["AP50"],
    }
    save_results(f"campus_{config_name}", results)


if __name__ == "__main__":
    main(*sys.argv[1:])
