"""Planning a fine-tuned model's classes, and mapping them to the checkpoint's."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmengine.config import Config

from dtd_yolo.data.structures import AnnotatedDataset, normalize_class_name
from dtd_yolo.monitoring.alarms import DRONE_NAMES
from dtd_yolo.utils.errors import UserError


@dataclass(frozen=True)
class ClassPlan:
    """The model's classes: the data's, in its order, and then those that only the checkpoint has.

    Attributes:
        origins: for each class, its index in the checkpoint, or None for a new class.
        retained_ids: the checkpoint's classes that have no training box, and are distilled.
        messages: descriptions of the mapping, to print.
    """

    classes: tuple[str, ...]
    origins: Sequence[int | None] = ()
    retained_ids: Sequence[int] = ()
    messages: Sequence[str] = ()


def _find_origins(
    data_classes: Sequence[str], stored_keys: Sequence[str], rename: Sequence[Sequence[str]]
) -> list[int | None]:
    """Match by name; failing that, by a name before `rename`, or as two of `DRONE_NAMES`."""
    keys = list(map(normalize_class_name, data_classes))
    origins = [stored_keys.index(key) if key in stored_keys else None for key in keys]
    for class_id, key in enumerate(keys):
        aliases = [
            normalize_class_name(old) for old, new in rename if normalize_class_name(new) == key
        ]
        for alias in (*aliases, *(DRONE_NAMES if key in DRONE_NAMES else ())):
            is_unmatched = alias in stored_keys and stored_keys.index(alias) not in origins
            if origins[class_id] is None and is_unmatched:
                origins[class_id] = stored_keys.index(alias)
    return origins


def _find_dropped_keys(cfg: Config, stored_keys: Sequence[str], trained_keys: set[str]) -> set[str]:
    """Return the classes in `drop_classes`, and those that the data options give another label."""
    requested = cfg.get("drop_classes") or []
    if requested is True:
        return set(stored_keys)
    keys = set(map(normalize_class_name, [requested] if isinstance(requested, str) else requested))
    if unknown := keys - set(stored_keys):
        raise UserError(
            f"cannot drop {min(unknown)!r}: the checkpoint's classes are {', '.join(stored_keys)}"
        )
    if conflicting_keys := keys & trained_keys:
        raise UserError(
            f"cannot drop {min(conflicting_keys)!r}: the data has boxes of it; use --ignore"
        )
    options = cfg.get("data_options") or {}
    renamed = [old for old, _ in options.get("rename", ())]
    return keys | set(map(normalize_class_name, [*options.get("ignore", ()), *renamed]))


def plan_classes(
    cfg: Config, data: AnnotatedDataset, stored_classes: Sequence[str], can_retain: bool
) -> ClassPlan:
    """Plan fine-tuning from a checkpoint of `stored_classes`. `can_retain` needs a `DTDHead`."""
    stored_keys = list(map(normalize_class_name, stored_classes))
    rename = (cfg.get("data_options") or {}).get("rename", ())
    classes = list(data.classes)
    origins = _find_origins(data.classes, stored_keys, rename)
    trained_ids = {int(label) for sample in data.get_split("train") for label in sample.class_ids}
    trained_origins = {origins[class_id] for class_id in trained_ids}
    trained_keys = {key for index, key in enumerate(stored_keys) if index in trained_origins}
    dropped_keys = _find_dropped_keys(cfg, stored_keys, trained_keys)

    messages = [
        f"The data's class {name!r} continues the checkpoint's {stored_classes[origin]!r}"
        for name, origin in zip(classes, origins, strict=True)
        if origin is not None and normalize_class_name(name) != stored_keys[origin]
    ]
    new_classes = [name for name, origin in zip(classes, origins, strict=True) if origin is None]
    retained_ids = []
    dropped = []
    for index, name in enumerate(stored_classes):
        if index in trained_origins:
            continue
        if not can_retain or stored_keys[index] in dropped_keys:
            dropped.append(name)
            continue
        if index not in origins:
            classes.append(name)
            origins.append(index)
        retained_ids.append(origins.index(index))
    if retained_ids:
        names = ", ".join(classes[class_id] for class_id in retained_ids)
        messages.append(
            f"Keeping the checkpoint's classes that have no training box: {names}."
            " --drop-classes drops them"
        )
        if new_classes:
            messages.append(
                f"New classes: {', '.join(new_classes)}. If one is another name for a class that"
                " is kept, start again with --rename NEW=KEPT"
            )
    if dropped:
        reason = "" if can_retain else ", which only a DTDHead with FramePreprocessor can keep"
        messages.append(
            f"Dropping the checkpoint's classes that have no training box{reason}:"
            f" {', '.join(dropped)}"
        )
    return ClassPlan(tuple(classes), origins, retained_ids, messages)
