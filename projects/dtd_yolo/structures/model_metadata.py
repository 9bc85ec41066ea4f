"""Define the metadata that an exported model stores."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from dtd_yolo.structures.postprocessing import STATIC_CANDIDATES
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.versions import check_format_version

METADATA_KEY = "dtd_yolo"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelMetadata:
    """Describe a model's inputs and outputs. It is stored as JSON in the ONNX metadata.

    Attributes:
        input_size: None for native resolution.
        trained_with: the names of its data directories, how they were split, and the digests of
            its training images.
        frame_size: the only (width, height) that the graph takes; None for any.
        max_proposals: the graph's maximum prediction count; 0 for no limit, and None in a
            file that does not state it.
    """

    classes: list[str]
    anchors: list[list[list[float]]]
    strides: list[int]
    input_size: tuple[int, int] | None
    score_thr: float
    nms_iou: float
    max_detections: int
    trained_with: dict[str, Any]
    precision: str = "float32"
    frame_size: tuple[int, int] | None = None
    max_proposals: int | None = None

    def get_max_proposals(self, prediction_count: int) -> int:
        """Return `max_proposals`, or the default limit of the releases that did not store it."""
        if self.max_proposals is not None:
            return self.max_proposals
        is_static_dense = self.frame_size and prediction_count == STATIC_CANDIDATES
        return STATIC_CANDIDATES if is_static_dense else self.max_detections

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | None, path: object) -> "ModelMetadata":
        """Parse the metadata of the model file `path`, which errors name."""
        try:
            fields = json.loads(text or "")
            check_format_version(fields.pop("format_version"), FORMAT_VERSION, path)
            return cls(**fields)
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path}: this ONNX file was not written by `dtd export`") from None
