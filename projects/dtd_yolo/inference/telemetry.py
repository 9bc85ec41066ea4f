"""Disable the usage reports of the inference runtimes."""

import os
import sys


def disable_telemetry() -> None:
    """Disable ONNX Runtime and OpenVINO telemetry. Call it before importing either."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO and NNCF use a no-op stub when this package cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
