"""Checking, loading and training on 10,000 and 100,000 images.

python -m benchmarks.data_scale
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from benchmarks.common import run_dtd, save_results
from dtd_yolo.data.loading import load_data

IMAGE_SIZE = (320, 240)
CACHE_GB = 0.5


def write_dataset(root: Path, num_images: int) -> None:
    """Write an unsplit YOLO dataset in which every image has one near-duplicate."""
    rng = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    (root / "labels").mkdir()
    for pair_index in range(num_images // 2):
        image = cv2.resize(rng.integers(0, 250, (9, 12, 3), np.uint8), IMAGE_SIZE)
        for copy_index in range(2):
            stem = f"{pair_index}_{copy_index}"
            cv2.imwrite(str(root / f"images/{stem}.jpg"), image + 3 * copy_index)
            box = (*rng.uniform(0.2, 0.8, 2), *rng.uniform(0.03, 0.2, 2))
            (root / f"labels/{stem}.txt").write_text("0 {:.4f} {:.4f} {:.4f} {:.4f}\n".format(*box))


def measure_dataset(directory: Path, num_images: int) -> dict[str, Any]:
    root = directory / "dataset"
    os.environ["DTD_CACHE"] = str(directory / "cache")
    write_dataset(root, num_images)
    results: dict[str, Any] = {}
    for ordinal in ("first", "second"):
        report_path = directory / f"{ordinal}.html"
        results[f"{ordinal} check"] = run_dtd("data", "check", root, "--out", report_path)
    start_time = time.perf_counter()
    num_scenes = len({sample.scene for sample in load_data(root).get_split("all")})
    results["load seconds"] = round(time.perf_counter() - start_time, 2)
    results["scenes found of expected"] = (num_scenes, num_images // 2)
    arguments = ["dtd-fast", "--data", root, "--work-dir", directory / "run"]
    cfg_options = [
        "train_cfg.max_epochs=2",
        "train_cfg.val_begin=3",
        f"train_dataloader.dataset.cache_gb={CACHE_GB}",
    ]
    results["train 500 steps"] = run_dtd("train", *arguments, "--cfg-options", *cfg_options)
    return results


def main() -> None:
    results: dict[str, Any] = {"image_size": IMAGE_SIZE, "cache_gb": CACHE_GB}
    for num_images in (10_000, 100_000):
        with TemporaryDirectory() as directory:
            results[f"{num_images} images"] = measure_dataset(Path(directory), num_images)
    save_results("data_scale", results)


if __name__ == "__main__":
    main()
