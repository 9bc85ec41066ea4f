"""Checkpoint loaders that refuse code, whether pickled or in the stored config."""

import pickle
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.fileio import get
from mmengine.logging import HistoryBuffer

from dtd_yolo.checkpoint.migration import migrate_checkpoint
from dtd_yolo.checkpoint.stored_config import format_stored_config, parse_stored_config
from dtd_yolo.utils.errors import UserError

_HISTORY_STATISTICS = ("min", "max", "current", "mean")


def _get_history_statistic(owner: object, name: str) -> Any:
    """Replace `getattr`, through which a `HistoryBuffer` pickles its four statistics."""
    if owner is not HistoryBuffer or name not in _HISTORY_STATISTICS:
        raise pickle.UnpicklingError(name)
    return getattr(owner, name)


def _list_allowed_globals() -> list[Any]:
    rebuild_array = np.empty(0).__reduce__()[0]
    rebuild_scalar = np.float32().__reduce__()[0]
    allowed = [rebuild_array, rebuild_scalar, np.ndarray, np.dtype, HistoryBuffer]
    allowed += {type(np.dtype(code)) for code in "?bBhHiIlLefd"}
    allowed += [
        (rebuild_array, "numpy.core.multiarray._reconstruct"),
        (rebuild_scalar, "numpy.core.multiarray.scalar"),
        (_get_history_statistic, "builtins.getattr"),
    ]
    return allowed + [
        (getattr(HistoryBuffer, name), f"{HistoryBuffer.__module__}.HistoryBuffer.{name}")
        for name in _HISTORY_STATISTICS
    ]


def _sanitize_config_texts(checkpoint: dict[str, Any]) -> None:
    """Rewrite each config text that MMEngine executes when it resumes or builds an inferencer."""
    meta = checkpoint.get("meta", {})
    runtime_info = checkpoint.get("message_hub", {}).get("runtime_info", {})
    for section, key in ((meta, "cfg"), (meta, "config"), (runtime_info, "cfg")):
        if section.get(key):
            section[key] = format_stored_config(parse_stored_config(section[key]))


def load_from_file(filename: str, map_location: Any = "cpu") -> dict[str, Any]:
    """Load a checkpoint, and migrate it to the current format version."""
    source: Path | BytesIO
    if "://" in filename:
        source = BytesIO(get(filename))
    elif not (source := Path(filename).expanduser()).is_file():
        raise UserError(f"{filename}: no such checkpoint")
    error_message = f"{filename}: refused, because it carries code or is not a checkpoint"
    try:
        with torch.serialization.safe_globals(_list_allowed_globals()):
            checkpoint = torch.load(source, map_location, weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(error_message) from None
    except Exception:  # A corrupt file raises almost any type.
        raise UserError(f"{filename}: damaged, or not a checkpoint") from None
    try:
        _sanitize_config_texts(checkpoint)
    except (ValueError, AttributeError) as error:
        raise UserError(f"{error_message}: {error}") from None
    migrate_checkpoint(checkpoint)
    return checkpoint


def load_from_url(filename: str, map_location: Any = "cpu", **_: Any) -> dict[str, Any]:
    """Download once into torch's hub directory, and load the local file."""
    target = Path(torch.hub.get_dir(), "checkpoints", Path(filename.partition("?")[0]).name)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(filename, str(target))
    return load_from_file(str(target), map_location)


def load_from_hub(filename: str, map_location: Any = "cpu") -> dict[str, Any]:
    """Download the Hugging Face model `hf://OWNER/NAME` once, and load its weights."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        return load_file(hf_hub_download(filename.removeprefix("hf://"), "model.safetensors"))
    except (OSError, ValueError) as error:
        raise UserError(f"{filename} could not be downloaded: {error}") from None
