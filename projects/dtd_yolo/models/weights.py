"""Building a model and loading a checkpoint's weights into it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from dtd_yolo.checkpoint.metadata import get_checkpoint_config
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.models.builder import UnregisteredTypeError
from dtd_yolo.models.dense_heads.dtd_head import DTDHead
from dtd_yolo.models.model_config import select_dtd_detector, set_detection_limits
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

# MMEngine's KeyError, which has no attribute for the name.
_UNREGISTERED_TYPE_PATTERN = re.compile(r"(\S+) is not in the \S+ registry")


def build_model(model_cfg: dict) -> nn.Module:
    try:
        with DefaultScope.overwrite_default_scope("mmdet"):
            return MODELS.build(ConfigDict(model_cfg))
    except KeyError as error:
        if match := _UNREGISTERED_TYPE_PATTERN.match(str(error.args[0])):
            raise UnregisteredTypeError("model", match[1]) from None
        raise


def load_weights_strict(model: nn.Module, checkpoint: dict[str, Any], name: object) -> None:
    try:
        model.load_state_dict(checkpoint.get("state_dict", checkpoint))
    except RuntimeError as error:
        first_mismatch = str(error).splitlines()[1].strip()[:200]
        raise UserError(f"{name} does not fit this config's model. {first_mismatch}") from None


def load_model(path: Path, max_objects: int | None = None) -> tuple[Any, dict[str, Any]]:
    """Rebuild a trained model from its stored config, and return it with the checkpoint.

    No module is imported: a custom component must be registered already.

    Args:
        max_objects: replaces the stored limits on objects in a frame.
    """
    checkpoint = load_from_file(str(path))
    model_cfg = get_checkpoint_config(checkpoint, path).get("model")
    if not model_cfg:
        raise UserError(f"{path}: this checkpoint does not contain its config")
    for section in iter_config_dicts(model_cfg):
        section.pop("init_cfg", None)
    select_dtd_detector(model_cfg)
    if max_objects:
        set_detection_limits(model_cfg, max_objects)
    try:
        model = build_model(model_cfg)
    except UnregisteredTypeError as error:
        raise UserError(
            f"{path} needs {error.type_name}, which is not registered, and a checkpoint never"
            f" imports code. Give the training config: `dtd export {path} --config FILE --out"
            f" model.onnx` writes a model that needs no code, and `dtd test FILE {path}` tests it"
        ) from None
    load_weights_strict(model, checkpoint, path)
    return model.eval(), checkpoint


def get_class_layers(model: Any) -> Any:
    """Return the `PredictionLayers` that classify, in a model with a `DTDHead`."""
    return getattr(model, "look_head", model.bbox_head).outputs


def _remap_classes(
    model: Any, state_dict: dict[str, Tensor], class_origins: Sequence[int | None]
) -> dict[str, Tensor]:
    head = getattr(model, "bbox_head", None)
    if not isinstance(head, DTDHead):
        return {}
    layers = get_class_layers(model)
    stored_anchors = state_dict.get("bbox_head.anchors")
    has_same_layout = stored_anchors is not None and stored_anchors.shape == head.anchors.shape
    if layers is head.outputs and not has_same_layout:
        return {}
    name = next(name for name, module in model.named_modules() if module is layers)
    return layers.remap_classes(state_dict, f"{name}.", class_origins)


def load_for_fine_tuning(
    model: nn.Module,
    checkpoint: dict[str, Any],
    name: object,
    class_origins: Sequence[int | None],
    retained_classes: Sequence[str] = (),
    keep_anchors: bool = False,
) -> None:
    """Load every tensor whose key and shape match.

    Args:
        name: the checkpoint's name in messages.
        class_origins: for each of the model's classes, its index in the checkpoint, or None for a
            new class. `DTDHead` and `SecondLookHead` keep the weights of the others.
        retained_classes: the classes without training boxes. Keeping them needs every tensor.
        keep_anchors: keep the config's anchors instead of the checkpoint's.
    """
    initial_state = model.state_dict()
    stored_state = dict(checkpoint.get("state_dict", checkpoint))
    stored_state |= _remap_classes(model, stored_state, class_origins)
    matching_state = {
        key: stored_state[key]
        for key, tensor in initial_state.items()
        if key in stored_state and stored_state[key].shape == tensor.shape
    }
    num_matching = len(matching_state)
    num_tensors = len(initial_state)
    if num_matching < num_tensors / 2:
        raise UserError(
            f"{name} is for another network: {num_matching} of {num_tensors} tensors fit"
        )
    if retained_classes and num_matching < num_tensors:
        raise UserError(
            f"cannot keep {', '.join(retained_classes)}, which the data has no training box of:"
            f" only {num_matching} of this model's {num_tensors} tensors are in {name}."
            " Give --drop-classes to drop them"
        )
    if keep_anchors:
        matching_state.pop("bbox_head.anchors", None)
    model.load_state_dict(initial_state | matching_state)
    console.print(f"Fine-tuning from {name}: {num_matching} of {num_tensors} tensors taken")
