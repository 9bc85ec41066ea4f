"""Paths of the packaged configs and weights."""

from pathlib import Path

from dtd_yolo.utils.errors import UserError

_PACKAGE_ROOT = Path(__file__).parents[1]
DEFAULT_MODEL_PATH = _PACKAGE_ROOT / "weights" / "dtd-fast.onnx"
DEFAULT_CHECKPOINT_PATH = _PACKAGE_ROOT / "weights" / "dtd-fast.pth"


def _find_config_directory() -> Path:
    """Return `configs/` at the root of this project's repository, or else inside the package.

    It is inside the package in a wheel, and in an MMDetection checkout, whose top-level
    `configs/` is MMDetection's.
    """
    repository_configs = _PACKAGE_ROOT.parents[1] / "configs"
    if (repository_configs / "dtd_yolo").is_dir():
        return repository_configs
    return _PACKAGE_ROOT / "configs"


CONFIG_DIRECTORY = _find_config_directory()


def list_packaged_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_DIRECTORY.glob("[!_]*/*.py"))}


def find_config(name: str) -> Path:
    """Return the config file at the path `name`, or else the packaged config with that name."""
    if Path(name).is_file():
        return Path(name)
    packaged_configs = list_packaged_configs()
    if path := packaged_configs.get(name.removesuffix(".py")):
        return path
    available_names = ", ".join(packaged_configs) or f"{CONFIG_DIRECTORY} contains none"
    raise UserError(f"{name}: no such file or packaged config ({available_names})")
