"""Loading, validating and resolving configs."""

import dtd_yolo.mmdet_patches  # noqa: F401
from dtd_yolo.utils.resources import list_packaged_configs


def find_packaged_config(name: str) -> str:
    """Return a packaged config's path on this machine. `dtd config` calls it in `_base_`."""
    return str(list_packaged_configs()[name])
