"""Every process-wide change that this package makes to MMDetection, MMEngine and MMCV.

Each subpackage that uses MMDetection imports this one first, so importing any of them suffices.

| Module | Patch | Reason |
| --- | --- | --- |
| `mmcv_ops` | supplies `mmcv._ext` | `mmdet.models` imports it, and mmcv-lite has none |
| `checkpoint_loaders` | replaces MMEngine's loaders | they unpickle and execute any checkpoint |
| `dense_heads` | sets `SSDHead.loss_cls` | prediction reads it, and nothing sets it |
| `dense_heads` | defaults CenterNet's `border` | only one resizing transform records it |
| `inference_apis` | rebuilds heads on loading | a config lacks the fitted anchors and classes |
| `deferred_imports` | imports seaborn on first use | it adds a quarter to the start-up time |
| `warning_filters` | hides five warnings | they repeat, and a user cannot act on them |
"""

import gc

from dtd_yolo.mmdet_patches import warning_filters
from dtd_yolo.mmdet_patches.deferred_imports import defer_import


def _install_patches() -> None:
    warning_filters.install()
    from dtd_yolo.mmdet_patches import checkpoint_loaders, mmcv_ops

    mmcv_ops.install()
    checkpoint_loaders.install()
    # These import `mmdet.models`, which needs the ops.
    with defer_import("seaborn"):
        import mmdet.visualization  # noqa: F401

        from dtd_yolo.mmdet_patches import dense_heads, inference_apis

    dense_heads.install()
    inference_apis.install()


# The imports create a million long-lived objects, which the collector would scan repeatedly.
_was_gc_enabled = gc.isenabled()
gc.disable()
try:
    _install_patches()
finally:
    if _was_gc_enabled:
        gc.enable()
