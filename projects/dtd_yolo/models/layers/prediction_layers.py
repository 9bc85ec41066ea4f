"""A head's last layers, which are the only ones whose shape depends on the classes."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import bias_init_with_prob
from torch import Tensor, nn

from dtd_yolo.utils.errors import UserError

# A prediction is x, y, width, height and objectness, then one logit per class.
OBJECTNESS_INDEX = 4
NUM_BOX_FIELDS = 5


def check_stored_shape(
    state_dict: dict[str, Tensor], key: str, expected: Tensor, first_dim: int = 0
) -> None:
    """Raise a `UserError` unless `state_dict[key]` has `expected`'s shape from `first_dim` on."""
    stored = state_dict.get(key)
    if stored is None or stored.shape[first_dim:] != expected.shape[first_dim:]:
        stored_shape = "missing" if stored is None else tuple(stored.shape)
        raise UserError(
            f"the checkpoint is for another head: {key} is {stored_shape} in the checkpoint and"
            f" {tuple(expected.shape)} in the model"
        )


class PredictionLayers(nn.Module):
    """One convolution per level, with `num_base_priors` predictions in each cell.

    Args:
        num_classes: None builds one class, and takes the class count of a loaded checkpoint.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        num_classes: int | None,
        num_base_priors: int = 1,
        kernel_size: int = 1,
    ) -> None:
        super().__init__()
        if num_classes is not None and num_classes < 1:
            raise UserError(f"num_classes must be at least 1, not {num_classes}")
        self.infer_num_classes = num_classes is None
        self.num_classes = num_classes or 1
        self.num_base_priors = num_base_priors
        num_fields = NUM_BOX_FIELDS + self.num_classes
        for level, channels in enumerate(in_channels):
            conv: Any = nn.Conv2d(channels, num_base_priors * num_fields, kernel_size)
            for parameter in conv.parameters():
                nn.init.normal_(parameter, std=0.01 / kernel_size)
            conv.bias.data[OBJECTNESS_INDEX::num_fields] = bias_init_with_prob(0.01)
            self.add_module(str(level), conv)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        return [conv(level) for conv, level in zip(self.children(), levels, strict=True)]

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        if any(key.startswith(prefix) for key in state_dict):
            for name, parameter in self.named_parameters():
                check_stored_shape(state_dict, prefix + name, parameter, first_dim=1)
            if self.infer_num_classes:
                self._resize_outputs(len(state_dict[f"{prefix}0.bias"]))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _resize_outputs(self, out_channels: int) -> None:
        """Replace the storage and keep each `Parameter`, which an optimizer may already hold."""
        num_classes = out_channels // self.num_base_priors - NUM_BOX_FIELDS
        if num_classes == self.num_classes:
            return
        self.num_classes = num_classes
        conv: Any
        for conv in self.children():
            conv.out_channels = out_channels
            for parameter in conv.parameters():
                parameter.grad = None
                parameter.data = parameter.new_zeros(out_channels, *parameter.shape[1:])

    def remap_classes(
        self, state_dict: dict[str, Tensor], prefix: str, class_origins: Sequence[int | None]
    ) -> dict[str, Tensor]:
        """Return a checkpoint's tensors for these layers, in the order of this model's classes.

        Args:
            class_origins: each class's index in the checkpoint, or None for a new class.

        Returns:
            The tensors by key; empty if the stored layers have other inputs.
        """
        remapped = {}
        for key, initial in self.state_dict(prefix=prefix).items():
            if key not in state_dict or state_dict[key].shape[1:] != initial.shape[1:]:
                return {}
            stored = state_dict[key].unflatten(0, (self.num_base_priors, -1))
            fields = initial.unflatten(0, (self.num_base_priors, -1)).clone()
            fields[:, :NUM_BOX_FIELDS] = stored[:, :NUM_BOX_FIELDS]
            for field_index, origin in enumerate(class_origins, NUM_BOX_FIELDS):
                if origin is not None:
                    fields[:, field_index] = stored[:, NUM_BOX_FIELDS + origin]
            remapped[key] = fields.flatten(0, 1)
        return remapped
