"""Training, testing and timing several configs side by side."""

import dtd_yolo.mmdet_patches  # noqa: F401
