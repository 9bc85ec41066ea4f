"""MMEngine metrics, registered on import."""

import dtd_yolo.mmdet_patches  # noqa: F401

# isort: split
from dtd_yolo.metrics.drone_metric import DroneMetric

__all__ = ["DroneMetric"]
