"""The test scores of the shipped INT8 model, and of its float32 weights.

python -m benchmarks.shipped_accuracy CAMPUS_DIR HALMSTAD_DIR
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import evaluate_model, run_dtd, save_results
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, DEFAULT_MODEL_PATH


def main(campus_directory: str, halmstad_directory: str) -> None:
    with TemporaryDirectory() as directory:
        float_model_path = Path(directory, "float.onnx")
        run_dtd("export", DEFAULT_CHECKPOINT_PATH, "--out", float_model_path)
        results = {
            model_path.stem: {
                "campus": evaluate_model(model_path, campus_directory),
                "halmstad": evaluate_model(model_path, halmstad_directory, "--frame-step", "10"),
            }
            for model_path in (DEFAULT_MODEL_PATH, float_model_path)
        }
    save_results("shipped_accuracy", results)


if __name__ == "__main__":
    main(*sys.argv[1:])
