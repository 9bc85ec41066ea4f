"""The entry point of the scripts in `tools/analysis_tools` that run MMDetection's own."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dtd_yolo.analysis.mmdet_tools.script import AnalysisScript
from dtd_yolo.cli.arguments import add_data, parse_positive_int
from dtd_yolo.cli.data_settings import get_data_options
from dtd_yolo.cli.main import run_command
from dtd_yolo.data.history import to_directory_list
from dtd_yolo.utils.fileio import check_outside_data_directories

if TYPE_CHECKING:
    from mmengine.config import Config

DEFAULT_NUM_IMAGES = 100


def _build_parser(script_name: str) -> ArgumentParser:
    """Build the parser of the options that are added to the script's."""
    parser = ArgumentParser(
        f"{script_name}.py",
        usage=SUPPRESS,
        description="Options of dtd-yolo. The config may also be a packaged name.",
        epilog="The other arguments are those of MMDetection's script:",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], help=SUPPRESS)
    if script_name == "browse_dataset":
        parser.add_argument(
            "--num-images",
            type=parse_positive_int,
            default=DEFAULT_NUM_IMAGES,
            metavar="N",
            help=f"how many training samples to draw; default: {DEFAULT_NUM_IMAGES}",
        )
    add_data(parser)
    return parser


def _load_script(script_name: str, argv: Sequence[str]) -> tuple[AnalysisScript, Namespace]:
    """Return the script with its own arguments, and the added options."""
    import dtd_yolo.training  # noqa: F401  The script imports modules that need our patches.

    parser = _build_parser(script_name)
    options, script_argv = parser.parse_known_args(argv)
    if {"-h", "--help"} & set(script_argv):
        parser.print_help()
    return AnalysisScript(script_name, script_argv), options


def _load_config(
    script: AnalysisScript, options: Namespace, output_directory: str | None, training: bool
) -> "Config":
    from dtd_yolo.config.resolution import load_resolved_config

    cfg = load_resolved_config(
        script.args.config,
        options.cfg_options,
        data_root=options.data,
        data_options=get_data_options(options),
        training=training,
    )
    if output_directory:
        data_directories = to_directory_list(cfg.get("data_root"))
        check_outside_data_directories(Path(output_directory), data_directories)
    return cfg


def _run_browse_dataset(argv: Sequence[str]) -> None:
    script, options = _load_script("browse_dataset", argv)
    from dtd_yolo.analysis.mmdet_tools.training_samples import browse_dataset

    cfg = _load_config(script, options, script.args.output_dir, training=True)
    browse_dataset(script, cfg, options.num_images)


def _run_confusion_matrix(argv: Sequence[str]) -> None:
    script, options = _load_script("confusion_matrix", argv)
    from dtd_yolo.analysis.mmdet_tools.predictions import plot_confusion_matrix

    cfg = _load_config(script, options, script.args.save_dir, training=False)
    plot_confusion_matrix(script, cfg)


def _run_analyze_results(argv: Sequence[str]) -> None:
    script, options = _load_script("analyze_results", argv)
    from dtd_yolo.analysis.mmdet_tools.predictions import analyze_results

    cfg = _load_config(script, options, script.args.show_dir, training=False)
    analyze_results(script, cfg)


def _run_analyze_logs(argv: Sequence[str]) -> None:
    from dtd_yolo.analysis.mmdet_tools.logs import analyze_logs

    analyze_logs(AnalysisScript("analyze_logs", argv))


COMMANDS = {
    "analyze_logs": _run_analyze_logs,
    "analyze_results": _run_analyze_results,
    "browse_dataset": _run_browse_dataset,
    "confusion_matrix": _run_confusion_matrix,
}


def run_analysis_tool(script_name: str) -> int:
    """Run MMDetection's script of this name with `sys.argv`, and return the exit status."""
    return run_command(partial(COMMANDS[script_name], sys.argv[1:]))
