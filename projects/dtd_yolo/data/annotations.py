"""The records that format readers return, before validation."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Box = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class ObjectAnnotation:
    """One annotated object.

    Attributes:
        location: the file, then a colon and the line or JSON element, for messages.
        is_ignored: the object is a crowd or is marked as difficult.
        size_fields: set if the box was written with a width and a height; "confirmed" if
            another field, such as the area, agrees with them.
    """

    class_name: str
    box: Box
    location: str
    is_ignored: bool = False
    size_fields: Literal["confirmed", "unconfirmed"] | None = None

    @property
    def label_file(self) -> str:
        return self.location.rpartition(":")[0]


@dataclass(slots=True)
class ImageAnnotation:
    """One image or video frame, with its objects.

    Attributes:
        media_path: the image file, or the video that contains `frame`.
        clip: the video or image sequence that `frame` indexes.
        is_normalized: the boxes are in fractions of the image size.
        declared_size: the width and height according to the label file.
        group_path: annotations with an equal value must stay in one split.
        scene_key: annotations with an equal value are one scene, but split lists name them
            individually.
        is_annotated: false if an empty `objects` may mean that the image was never annotated.
        label_file_split: the split of the directory that contains the label file.
    """

    media_path: Path
    objects: list[ObjectAnnotation]
    split: str | None = None
    clip: Path | None = None
    frame: int | None = None
    is_normalized: bool = False
    declared_size: tuple[float, float] | None = None
    group_path: Path | None = None
    is_loose: bool = False
    scene_key: Hashable = None
    is_annotated: bool = True
    has_label_file: bool = True
    label_file_split: str | None = None

    @property
    def is_video_frame(self) -> bool:
        return self.media_path == self.clip


@dataclass
class ParsedAnnotations:
    """The annotations of one directory, and the classes that its files declare, in order."""

    annotations: list[ImageAnnotation]
    classes: list[str] = field(default_factory=list)
