"""Detect tiny drones in images, video files and live streams.

`Detector` and `Watcher` need no torch.
`import dtd_yolo.training` registers the project's components in MMDetection.
"""

from dtd_yolo.inference.detector import Detector
from dtd_yolo.monitoring.site_config import Camera
from dtd_yolo.monitoring.watcher import Watcher
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.errors import UserError

__all__ = ["Camera", "Detections", "Detector", "UserError", "Watcher"]
__version__ = "0.1.0"

# Under another name, such as `projects.dtd_yolo`, this copy would import another copy's modules.
if __name__ != "dtd_yolo":
    raise ImportError(
        f"import dtd_yolo, not {__name__}, with the directory that contains it on PYTHONPATH"
    )
