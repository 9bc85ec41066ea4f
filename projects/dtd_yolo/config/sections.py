"""Finding a config's sections by the registered class that they build."""

from collections.abc import Iterator
from typing import Any

from mmdet.registry import DATA_SAMPLERS, DATASETS, METRICS, MODELS
from mmengine.dataset import BaseDataset
from mmengine.model import BaseTTAModel
from mmengine.registry import Registry

from dtd_yolo.datasets import CropBatchSampler, FrameDataset
from dtd_yolo.metrics.drone_metric import DroneMetric
from dtd_yolo.utils.config_tree import iter_config_dicts

MODES = ("train", "val", "test")


def find_registered(name: str, registry: Registry) -> Any:
    """Do what `registry.get` does, without its slow attempt to import an unregistered name."""
    if "." in name:
        return registry.get(name)
    registry.import_from_location()
    if name in registry.module_dict or registry.parent is None:
        return registry.module_dict.get(name)
    return find_registered(name, registry.parent)


def get_registered_class(section: Any, registry: Registry) -> type | None:
    """Return the class that `section` builds, or None if `registry` has no such class."""
    built_type = section.get("type") if isinstance(section, dict) else None
    if isinstance(built_type, str):
        built_type = find_registered(built_type, registry)
    return built_type if isinstance(built_type, type) else None


def builds_subclass(section: Any, registry: Registry, base: Any) -> bool:
    built_class = get_registered_class(section, registry)
    return built_class is not None and issubclass(built_class, base)


def find_sections(node: Any, registry: Registry, base: Any) -> list[dict]:
    """Return the sections under `node` that build `base` or a subclass."""
    return [
        section for section in iter_config_dicts(node) if builds_subclass(section, registry, base)
    ]


def iter_key_paths(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield every value under `node`, containers included, with its dotted key."""
    if path:
        yield ".".join(path), node
    if isinstance(node, dict | list | tuple):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from iter_key_paths(child, (*path, str(key)))


def find_datasets(cfg: Any, *modes: str, base: type = BaseDataset) -> list[dict]:
    """Return the innermost datasets of the loaders of `modes`, or of all loaders."""
    loaders = [cfg.get(f"{mode}_dataloader") for mode in modes or MODES]
    return [
        section for section in find_sections(loaders, DATASETS, base) if "dataset" not in section
    ]


def find_frame_datasets(cfg: Any, *modes: str) -> list[dict]:
    """Return the datasets that read `data_root` with `data_options`."""
    return find_datasets(cfg, *modes, base=FrameDataset)


def find_crop_samplers(cfg: Any) -> list[dict]:
    return find_sections(cfg.get("train_dataloader"), DATA_SAMPLERS, CropBatchSampler)


def find_drone_metrics(cfg: Any, *modes: str) -> list[dict]:
    evaluators = [cfg.get(f"{mode}_evaluator") for mode in modes or MODES]
    return find_sections(evaluators, METRICS, DroneMetric)


def get_detector_config(cfg: Any) -> Any:
    """Return `cfg.model`, or the detector that a test-time augmentation model wraps."""
    model_cfg = cfg.get("model") or {}
    return model_cfg["module"] if builds_subclass(model_cfg, MODELS, BaseTTAModel) else model_cfg


def fill_unset(section: Any, **values: Any) -> None:
    """Set each key that is absent or None."""
    for key, value in values.items():
        if section.get(key) is None and value is not None:
            section[key] = value
