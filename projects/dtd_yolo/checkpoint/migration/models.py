"""Version 1 to 2: the model's config, its weights and the names of its logged losses."""

from collections.abc import Iterator, Mapping
from typing import Any

from dtd_yolo.checkpoint.migration.renaming import rename_keys

# By registered type.
ARGUMENT_NAMES = {
    "AdditiveNeck": {"kernels": "kernel_sizes"},
    "DTDShuffleNetV2": {"blocks": "stage_blocks"},
    "KMeansAnchorGenerator": {"per_level": "num_base_priors", "sizes": "anchor_sizes"},
}
CSP_CONV_NAMES = {"entry": "conv1", "first": "conv2", "second": "conv3", "merge": "conv4"}
SUBMODULE_NAMES = {
    "AdditiveNeck": {"reduce": "reduce_convs", "mix": "fpn_convs"},
    "CSPDarknetTiny": {"last": "out_conv"}
    | {
        f"blocks.{index}.{old_name}": f"blocks.{index}.{new_name}"
        for index in range(3)
        for old_name, new_name in CSP_CONV_NAMES.items()
    },
    "DTDNeck": {"top": "top_conv", "steps": "top_down_blocks"},
}
LOG_NAMES = {
    "train/loss_box": "train/loss_bbox",
    "train/loss_look_box": "train/loss_roi_bbox",
    "train/loss_look_cls": "train/loss_roi_cls",
    "train/positives": "train/num_pos",
}
VERSION_1_TEST_KEYS = ("score_thr", "nms", "max_per_img")
VERSION_1_PROPOSAL_KEYS = ("look_thr", "min_looks", "max_looks", "static_looks", "look_box_share")
VERSION_1_LOOK_BOX_SHARE = 0.5


def migrate(config: dict[str, Any], checkpoint: dict[str, Any]) -> None:
    model_cfg = config.get("model") or {}
    if checkpoint["meta"].get("format_version") == 1:
        _remove_ignored_settings(model_cfg)
    prefixes = {}
    for prefix, section in _iter_components(model_cfg):
        type_name = _get_type_name(section)
        rename_keys(section, ARGUMENT_NAMES.get(type_name, {}))
        for old_name, new_name in SUBMODULE_NAMES.get(type_name, {}).items():
            prefixes[f"{prefix}{old_name}."] = f"{prefix}{new_name}."
        if type_name == "DTDHead":
            _migrate_dense_head(section, model_cfg)
        if type_name == "SecondLookHead":
            _migrate_roi_head(section, model_cfg)

    _rename_prefixes(checkpoint.get("state_dict", {}), prefixes)
    _rename_prefixes(checkpoint.get("class_retention", {}).get("teacher", {}), prefixes)
    ema_prefixes = {f"module.{old}": f"module.{new}" for old, new in prefixes.items()}
    _rename_prefixes(checkpoint.get("ema_state_dict", {}), ema_prefixes)
    if _get_type_name(model_cfg.get("bbox_head") or {}) == "DTDHead":
        for key in ("log_scalars", "resumed_keys"):
            rename_keys(checkpoint.get("message_hub", {}).get(key, {}), LOG_NAMES)


def _get_type_name(section: dict[str, Any]) -> str:
    return str(section.get("type")).rpartition(".")[2]


def _iter_components(node: Any, prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each dict in a model's config, with the `state_dict` prefix of what it builds."""
    if isinstance(node, dict):
        yield prefix, node
        children = list(node.items())
    else:
        children = list(enumerate(node)) if isinstance(node, list | tuple) else []
    for key, child in children:
        yield from _iter_components(child, f"{prefix}{key}.")


def _remove_ignored_settings(model_cfg: dict[str, Any]) -> None:
    """Remove the settings that had no effect in version 1, and would now apply or be refused."""
    head_cfg = model_cfg.get("bbox_head") or {}
    if _get_type_name(head_cfg) != "DTDHead":
        return
    model_cfg.pop("train_cfg", None)
    if head_cfg.get("stem") == "shuffle":
        head_cfg["stem_channels"] = None
    used_keys: tuple[str, ...] = VERSION_1_TEST_KEYS
    if "look_head" in model_cfg:
        head_cfg.pop("num_classes", None)
        used_keys += VERSION_1_PROPOSAL_KEYS
    if test_cfg := model_cfg.get("test_cfg"):
        test_cfg["nms"] = {"type": "nms", "iou_threshold": test_cfg["nms"]["iou_threshold"]}
        model_cfg["test_cfg"] = {key: test_cfg[key] for key in test_cfg if key in used_keys}


def _migrate_dense_head(head_cfg: dict[str, Any], model_cfg: dict[str, Any]) -> None:
    if "box_weight" in head_cfg:
        loss_weight = head_cfg.pop("box_weight")
        head_cfg["loss_bbox"] = {"type": "CompleteIoULoss", "loss_weight": loss_weight}
        head_cfg["loss_loose_bbox"] = {"type": "LooseBoxLoss", "loss_weight": loss_weight}
    if "max_anchor_ratio" in head_cfg:
        assigner = {"type": "ShapeAssigner", "max_size_ratio": head_cfg.pop("max_anchor_ratio")}
        model_cfg["train_cfg"] = {"assigner": assigner}


def _migrate_roi_head(head_cfg: dict[str, Any], model_cfg: dict[str, Any]) -> None:
    if "size" in head_cfg:
        head_cfg["roi_extractor"] = {"type": "RoICropExtractor", "roi_size": head_cfg.pop("size")}
    model_cfg["test_cfg"].setdefault("look_box_share", VERSION_1_LOOK_BOX_SHARE)


def _rename_prefixes(state_dict: dict[str, Any], new_prefixes: Mapping[str, str]) -> None:
    new_names = {
        key: new_prefix + key.removeprefix(old_prefix)
        for old_prefix, new_prefix in new_prefixes.items()
        for key in state_dict
        if key.startswith(old_prefix)
    }
    rename_keys(state_dict, new_names)
