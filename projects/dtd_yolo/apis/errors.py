"""Classifying exceptions as user errors or bugs."""

import re

from dtd_yolo.utils.errors import UserError, create_missing_extra_error
from dtd_yolo.utils.urls import format_source

# The top-level modules of requirements/train.txt.
TRAINING_MODULES = frozenset(
    {
        "huggingface_hub",
        "jinja2",
        "lxml",
        "matio",
        "matplotlib",
        "mmcv",
        "mmdet",
        "mmengine",
        "onnx",
        "pycocotools",
        "safetensors",
        "scipy",
        "seaborn",
        "tensorboard",
        "torch",
        "torchvision",
        "yaml",
    }
)
_UNREGISTERED_TYPE = re.compile(r"([\w.]+) is not in the (\S+) registry")


def get_user_message(error: BaseException | None) -> str | None:
    """Return the message for an error that the user can fix, or None for a bug.

    Only explicit causes are followed. An error raised while handling a user's error is a bug.
    """
    while error:
        if isinstance(error, UserError):
            # A data loader's worker puts its traceback before the message.
            return str(error).rpartition("UserError: ")[2].strip()
        if isinstance(error, OSError):
            if not error.filename:
                return str(error)
            return f"{format_source(str(error.filename))}: {error.strerror}"
        if isinstance(error, ModuleNotFoundError):
            if (error.name or "").partition(".")[0] in TRAINING_MODULES:
                return str(create_missing_extra_error(error))
        elif isinstance(error, KeyError) and (match := _UNREGISTERED_TYPE.search(str(error))):
            return (
                f"the type {match[1]} is not in the {match[2]} registry; correct it, or give a"
                " config whose custom_imports registers it"
            )
        error = error.__cause__
    return None
