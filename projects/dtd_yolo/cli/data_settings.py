"""Turning a command's data arguments into `data_root` and `data_options`."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from dtd_yolo.data.history import select_data

if TYPE_CHECKING:
    from dtd_yolo.data.structures import AnnotatedDataset


def get_data_options(args: Namespace) -> dict[str, Any]:
    """Return the fields of `DataOptions` that were given as flags."""
    from dtd_yolo.data.options import DataOptions

    values = {field.name: getattr(args, field.name) for field in fields(DataOptions)}
    return {name: value for name, value in values.items() if value is not None}


def apply_data(cfg: Any, args: Namespace, trained_with: dict[str, Any] | None = None) -> None:
    """Put the result of `select_data` into `cfg`."""
    cfg.update(select_data(cfg, args.data, get_data_options(args), trained_with or {}))


def read_data(
    args: Namespace, trained_with: dict[str, Any] | None = None, cfg: Any = None
) -> "AnnotatedDataset":
    from dtd_yolo.data.loading import load_data
    from dtd_yolo.data.options import DataOptions

    settings = {} if cfg is None else cfg
    apply_data(settings, args, trained_with)
    return load_data(settings["data_root"], DataOptions(**settings["data_options"]))
