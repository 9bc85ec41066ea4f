"""Routing every scheme of MMEngine's checkpoint loading through the safe loaders."""

from mmengine.runner import CheckpointLoader
from mmengine.runner import checkpoint as mmengine_checkpoint

from dtd_yolo.checkpoint.safe_loading import load_from_file, load_from_hub, load_from_url

FILE_SCHEMES = ["", "pavi://", r"(\S+\:)?s3://", r"(\S+\:)?petrel://"]


def install() -> None:
    CheckpointLoader.register_scheme(FILE_SCHEMES, load_from_file, force=True)
    CheckpointLoader.register_scheme(["http://", "https://"], load_from_url, force=True)
    CheckpointLoader.register_scheme("hf://", load_from_hub, force=True)
    # The model zoo schemes (torchvision://, open-mmlab://, mmcls://) call these by name.
    mmengine_checkpoint.load_from_http = load_from_url
    mmengine_checkpoint.load_from_local = load_from_file
