"""Reading a checkpoint's metadata."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.runner import CheckpointLoader

from dtd_yolo.checkpoint.migration import FORMAT_VERSION
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.checkpoint.stored_config import parse_stored_config
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.versions import check_format_version

# The key of the teacher and the retained classes, in a checkpoint of a run that retains any.
RETENTION_KEY = "class_retention"


def get_checkpoint_meta(checkpoint: dict[str, Any], name: object) -> dict[str, Any]:
    meta = checkpoint.get("meta", {})
    check_format_version(meta.get("format_version", FORMAT_VERSION), FORMAT_VERSION, name)
    return meta


def get_checkpoint_classes(checkpoint: dict[str, Any], name: object) -> tuple[str, ...]:
    if classes := get_checkpoint_meta(checkpoint, name).get("dataset_meta", {}).get("classes"):
        return tuple(classes)
    raise UserError(f"{name}: this checkpoint has no meta.dataset_meta.classes")


def get_checkpoint_config(checkpoint: dict[str, Any], name: object) -> dict[str, Any]:
    """Return the config that a checkpoint was trained with, or {} if it stores none."""
    return parse_stored_config(get_checkpoint_meta(checkpoint, name).get("cfg", ""))


def read_checkpoint_config(path: Path) -> dict[str, Any]:
    return get_checkpoint_config(load_from_file(str(path)), path)


@dataclass(frozen=True)
class LoadedCheckpoint:
    """A checkpoint's content, with the path or URL that it was read from."""

    path: str
    content: dict[str, Any]

    @classmethod
    def from_path(cls, path: str | Path) -> "LoadedCheckpoint":
        return cls(str(path), CheckpointLoader.load_checkpoint(str(path), "cpu", logger="silent"))

    @property
    def meta(self) -> dict[str, Any]:
        return get_checkpoint_meta(self.content, self.path)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, or () for a checkpoint that stores none."""
        return tuple(self.meta.get("dataset_meta", {}).get("classes", ()))

    @cached_property
    def config(self) -> dict[str, Any]:
        return get_checkpoint_config(self.content, self.path)

    @property
    def has_training_state(self) -> bool:
        return "message_hub" in self.content
