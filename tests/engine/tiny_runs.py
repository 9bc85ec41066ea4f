"""A DTD-Fast of a few channels on 12 images, for tests that need a run but no accuracy."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.config.loading import load_config
from dtd_yolo.training import AtomicCheckpointHook, DTDRunner

STORED_DIRECTORY = Path(__file__).parents[1] / "stored_formats" / "1"
TINY_DATA = STORED_DIRECTORY / "data"
# On AVX2, torch corrupts memory when it trains a strided 1×1 convolution of under 8 channels.
TINY_MODEL_OPTIONS = (
    "model.backbone.channels=(8,12,12,12)",
    "model.backbone.depths=(1,0,0)",
    "model.neck.in_channels=(12,12,12)",
    "model.bbox_head.in_channels=(12,12,12)",
    "model.look_head.backbone.base_channels=8",
    "model.look_head.backbone.stem_channels=8",
    "model.look_head.in_channels=32",
    "model.look_head.looks_per_step=8",
)
SHORT_EPOCH_OPTIONS = (
    "train_dataloader.batch_size=4",
    "train_dataloader.batch_sampler.steps=3",
    "train_dataloader.batch_sampler.crop_size=64",
    "default_hooks.mining.interval=1",
    "default_hooks.mining.megapixels=0.1",
)


def list_tiny_options(config, options, epochs):
    model_options = TINY_MODEL_OPTIONS if config == "dtd-fast" else ()
    epoch_options = [f"train_cfg.max_epochs={epochs}"] if epochs else []
    return [*model_options, *SHORT_EPOCH_OPTIONS, *epoch_options, *options]


def build_tiny_arguments(work_dir, *options, config="dtd-fast", data=TINY_DATA, epochs=1):
    """Return the arguments of `dtd train`. Flags may follow the `KEY=VALUE` options."""
    arguments = ["train", config, "--data", data, "--work-dir", work_dir, "--cfg-options"]
    return list(map(str, [*arguments, *list_tiny_options(config, options, epochs)]))


def load_tiny_config(*options, config="dtd-fast", data=TINY_DATA, epochs=1, **settings):
    settings = {"data_root": str(data), "work_dir": "run", "console_log_level": "ERROR"} | settings
    return load_config(config, list_tiny_options(config, options, epochs), settings)


def build_tiny_runner(*options, **settings):
    return DTDRunner.from_cfg(load_tiny_config(*options, **settings))


def read_checkpoint(path):
    return load_from_file(str(path))


@contextmanager
def fill_disk_at_epoch(epoch):
    """Make saving fail once `epoch` epochs are complete."""

    def raise_disk_full_error(hook, runner, *args, **kwargs):
        if runner.epoch == epoch:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save_checkpoint(hook, runner, *args, **kwargs)

    save_checkpoint = AtomicCheckpointHook.before_save_checkpoint
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AtomicCheckpointHook, "before_save_checkpoint", raise_disk_full_error)
        yield
