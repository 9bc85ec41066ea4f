"""Upgrading checkpoints of format version 1, in memory.

MMEngine's own checkpoint hook stores no version, so every step leaves current names unchanged.
"""

from typing import Any

from dtd_yolo.checkpoint.migration import datasets, engine, models
from dtd_yolo.checkpoint.stored_config import format_stored_config, parse_stored_config

FORMAT_VERSION = 2
_STEPS = (models, datasets, engine)


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Rewrite the config, weights and training state of a loaded checkpoint in place."""
    meta = checkpoint.get("meta", {})
    if meta.get("format_version", 1) >= FORMAT_VERSION or "dtd_yolo" not in meta.get("cfg", ""):
        return
    config = parse_stored_config(meta["cfg"])
    for step in _STEPS:
        step.migrate(config, checkpoint)
    meta.update(cfg=format_stored_config(config), format_version=FORMAT_VERSION)
    if "cfg" in (runtime_info := checkpoint.get("message_hub", {}).get("runtime_info", {})):
        runtime_info["cfg"] = meta["cfg"]
