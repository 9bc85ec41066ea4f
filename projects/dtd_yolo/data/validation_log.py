"""The log of repairs and warnings made while a data set loads.

The messages are the keys under `repairs` in `dtd data check --json`, so they must stay stable.
Those that several modules use are defined here.
"""

from collections import defaultdict

FRAME_COUNT_REPAIR = "label and frame counts differ, frames that have both are used"
MISSING_IMAGE_REPAIR = "listed image not found, left out"
NO_BOX_REPAIR = "object with no box, dropped"
ORPHAN_REPAIR = "label file with no image or video, left out"
POLYGON_REPAIR = "polygon, replaced by its bounding box"
SHAPE_REPAIR = "mask, rotated box or other shape, replaced by its bounding box"
UNLABELED_REPAIR = "image in a split or file with no annotations, left out as unlabelled"


class ValidationLog(defaultdict[str, list[str]]):
    """A mapping from each message to the locations that it applies to."""

    def __init__(self) -> None:
        super().__init__(list)

    def add(self, message: str, location: object) -> None:
        self[message].append(str(location))
