"""Export YOLO26n, the speed baseline, with Ultralytics' exporter, for `speed.py`.

Run it with the Python of a separate environment that has ultralytics, onnx, openvino and nncf:

    python benchmarks/export_peer.py OUT_DIR CALIBRATION_IMAGES

The weights are untrained: the network's latency does not depend on their values.
"""

import os
import shutil
import sys
from pathlib import Path

# Disable telemetry and automatic package installation.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
sys.modules["openvino_telemetry"] = None

import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

INPUT_SIZES = ((640, 512), (1920, 1088), (3840, 2176))


def main(output_directory: Path, image_directory: Path) -> None:
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    os.chdir(output_directory)
    for path in sorted(image_directory.glob("*.jpg"))[:2]:
        shutil.copy(path, "images")
    Path("data.yaml").write_text(
        f"path: {output_directory}\ntrain: images\nval: images\nnames: [drone]\n"
    )

    network = DetectionModel("yolo26n.yaml", nc=1, verbose=False)
    # Calibrated batch norm statistics keep activations in a typical range, as in a trained network.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(2, 3, 512, 640))
    for width, height in INPUT_SIZES:
        file_name = f"yolo26n-{width}x{height}.pt"
        torch.save({"model": network.eval(), "train_args": {"task": "detect"}}, file_name)
        YOLO(file_name).export(format="onnx", imgsz=(height, width))
        YOLO(file_name).export(
            format="openvino", imgsz=(height, width), quantize=8, data="data.yaml"
        )


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
