"""The runner, loops, schedulers, hooks and optimizers."""

import dtd_yolo.mmdet_patches  # noqa: F401
