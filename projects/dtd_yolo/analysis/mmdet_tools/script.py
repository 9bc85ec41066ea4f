"""Loading and running a script of MMDetection's `tools/analysis_tools`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from dtd_yolo.utils.errors import UserError

if TYPE_CHECKING:
    from mmengine.config import Config


def find_script(name: str) -> Path:
    """Return the script's path in the installed `mmdet` package, or in its source checkout."""
    spec = find_spec("mmdet")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'mmdet'")
    package_directory = Path(spec.origin).parent
    for root in (package_directory / ".mim", package_directory.parent):
        if (path := root / "tools" / "analysis_tools" / f"{name}.py").is_file():
            return path
    raise UserError(f"MMDetection at {package_directory} has no tools/analysis_tools/{name}.py")


class AnalysisScript:
    """One of MMDetection's scripts, with its command line parsed but not yet executed.

    Attributes:
        module: the imported script.
        args: the result of the script's `parse_args`. Changes to it apply to `run_main`.
    """

    module: Any

    def __init__(self, name: str, argv: Sequence[str]) -> None:
        spec: Any = spec_from_file_location(name, find_script(name))
        self.module = module_from_spec(spec)
        spec.loader.exec_module(self.module)
        original_argv = sys.argv
        sys.argv = [f"{name}.py", *argv]
        try:
            self.args: Namespace = self.module.parse_args()
        finally:
            sys.argv = original_argv

    def run_main(self) -> None:
        self.module.parse_args = lambda: self.args
        self.module.main()

    def run_with_config(self, cfg: "Config") -> None:
        """Run the script on `cfg`, in place of the config that its command line names."""
        with TemporaryDirectory() as directory:
            config_path = Path(directory, "resolved_config.py")
            config_path.write_text(cfg.pretty_text, "utf-8")
            self.args.config = str(config_path)
            self.run_main()
