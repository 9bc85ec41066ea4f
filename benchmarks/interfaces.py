"""Every public interface, on a small workload and on one ten times as large.

python -m benchmarks.interfaces

The inputs are generated, with a seed and a frame size that nothing was tuned on. A command's time
includes process startup; a Python call's does not.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir
from fractions import Fraction
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import DTD_COMMAND, TOOLS_DIRECTORY, run_command, save_results
from dtd_yolo import Detector, Watcher
from dtd_yolo.data.synthetic import write_synthetic_dataset
from dtd_yolo.media.images import read_image
from dtd_yolo.media.video_writer import open_h264_writer
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH

FRAME_SIZE = (800, 450)
SEED = 7
# The small workload.
NUM_IMAGES = 60
NUM_FRAMES = 100
NUM_STEPS = 20


def write_inputs(scale: int) -> None:
    write_synthetic_dataset(Path("set"), NUM_IMAGES * scale, FRAME_SIZE, SEED)
    images = [read_image(path) for path in sorted(Path("set/images/train").iterdir())[:20]]
    frame_indices = range(NUM_FRAMES * scale)
    with open_h264_writer(Path("clips/sky.mp4"), *FRAME_SIZE, Fraction(30)) as write_frame:
        for index in frame_indices:
            write_frame(images[index // 50 % len(images)], index / 30)
    Path("clips/sky.txt").write_text("".join(f"{index} 1 9 9 9 9\n" for index in frame_indices))


def build_commands(scale: int) -> dict[str, list]:
    data_option = ["--data", "set"]
    train_options = [*data_option, "--steps", NUM_STEPS * scale]
    test_options = [*data_option, "--split", "all"]
    train_arguments = ["dtd-fast", *train_options]
    model_arguments = ["dtd-fast", DEFAULT_CHECKPOINT_PATH]
    test_arguments = [*model_arguments, *test_options]
    flops_arguments = ["dtd-fast", "--shape", 450, 800 * scale]
    export_arguments = ["export", DEFAULT_CHECKPOINT_PATH, *data_option]
    dtd_arguments = {
        "--help": ["--help"],
        "config": ["config", "custom.py"],
        "detect, images": ["detect", "set/images", "--json"],
        "detect, images with pictures": ["detect", "set/images", "--out", "detections"],
        "detect, video": ["detect", "clips/sky.mp4", "--json"],
        "watch": ["watch", "clips/sky.mp4", "--json"],
        "alarms": ["alarms", "clips", "--split", "all"],
        "data synth": ["data", "synth", "--images", NUM_IMAGES * scale, "--out", "synthetic"],
        "data check": ["data", "check", "set"],
        "data convert": ["data", "convert", "set", "--out", "coco"],
        "anchors": ["anchors", "set"],
        "train": ["train", *train_arguments],
        "test, checkpoint": ["test", *test_arguments],
        "test, exported": ["test", "shipped", *test_options],
        "flops": ["flops", *flops_arguments],
        "export": [*export_arguments, "--out", "float.onnx"],
        "export --int8": [*export_arguments, "--out", "int8.onnx", "--int8", "--max-drop", 100],
        "benchmark": ["benchmark", *train_arguments],
    }
    tools = TOOLS_DIRECTORY
    return {
        **{f"dtd {name}": [*DTD_COMMAND, *arguments] for name, arguments in dtd_arguments.items()},
        "tools/train.py": [sys.executable, tools / "train.py", *train_arguments],
        "tools/test.py": [sys.executable, tools / "test.py", *test_arguments],
        "get_flops.py": [sys.executable, tools / "analysis_tools/get_flops.py", *flops_arguments],
        "tools/dist_train.sh": [tools / "dist_train.sh", "dtd-fast", 2, *train_options],
        "tools/dist_test.sh": [tools / "dist_test.sh", *model_arguments, 2, *test_options],
    }


def build_api_calls() -> dict[str, Callable]:
    import dtd_yolo.training  # noqa: F401

    # isort: split
    from mmdet.apis import DetInferencer

    image_paths = [str(path) for path in Path("set/images").rglob("*.jpg")]
    build_inferencer = partial(
        DetInferencer, None, str(DEFAULT_CHECKPOINT_PATH), show_progress=False
    )
    return {
        "Detector": lambda: list(map(Detector(), image_paths)),
        "Detector.batch": lambda: Detector().batch(image_paths),
        "Watcher": lambda: list(Watcher("clips/sky.mp4")),
        "DetInferencer": lambda: build_inferencer()(image_paths),
    }


def main() -> None:
    costs: dict[str, dict] = defaultdict(dict)
    for workload, scale in (("small", 1), ("large", 10)):
        with TemporaryDirectory() as directory, chdir(directory):
            os.environ.update(DTD_CACHE=f"{directory}/cache", PYTHON=sys.executable)
            write_inputs(scale)
            for name, command in build_commands(scale).items():
                costs[name][workload] = run_command(*command)
            for name, function in build_api_calls().items():
                start_time = time.perf_counter()
                function()
                costs[name][workload] = {"seconds": round(time.perf_counter() - start_time, 2)}
    small_workload = {
        "frame": FRAME_SIZE,
        "images": NUM_IMAGES,
        "video_frames": NUM_FRAMES,
        "steps": NUM_STEPS,
    }
    save_results("interfaces", {"small": small_workload, "times": costs})


if __name__ == "__main__":
    main()
