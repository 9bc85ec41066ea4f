"""Check, convert or generate labelled data."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dtd_yolo.cli.arguments import add_data, add_json, add_overwrite, parse_positive_int
from dtd_yolo.cli.data_settings import read_data
from dtd_yolo.utils.fileio import (
    UniquePathAllocator,
    check_output_path,
    check_outside_data_directories,
    get_default_output_path,
    write_atomically,
)
from dtd_yolo.utils.progress import console

REPORT_FILE_NAME = "data-report.html"
HTML_SUFFIXES = (".html", ".htm")


def add_arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    check_parser = subparsers.add_parser(
        "check", help="summarise a data set, and write an HTML report"
    )
    check_parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"an .html file, or a directory for one; default: a new work_dirs/{REPORT_FILE_NAME}",
    )
    add_overwrite(check_parser)
    add_json(check_parser)
    add_data(check_parser, positional=True)
    check_parser.set_defaults(action=_run_check)

    convert_parser = subparsers.add_parser("convert", help="write a data set in COCO format")
    _add_output_directory(convert_parser)
    add_data(convert_parser, positional=True)
    convert_parser.set_defaults(action=_run_convert)

    synth_parser = subparsers.add_parser("synth", help="generate a small synthetic data set")
    synth_parser.add_argument(
        "--images", type=parse_positive_int, default=200, metavar="N", help="default: 200"
    )
    _add_output_directory(synth_parser)
    synth_parser.set_defaults(action=_run_synth)


def run(args: Namespace) -> None:
    args.action(args)


def _add_output_directory(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new directory")


def _run_check(args: Namespace) -> None:
    from dtd_yolo.data.loading import require_boxes
    from dtd_yolo.data.summary import compute_split_counts, format_summary_lines
    from dtd_yolo.reports.dataset_report import render_dataset_report

    report_path = _resolve_report_path(args.out, args.overwrite) if args.out else None
    dataset = read_data(args)
    if args.json:
        summary = {
            "formats": dataset.formats,
            "classes": dataset.classes,
            "splits": compute_split_counts(dataset),
            "repairs": dataset.validation_log,
        }
        print(json.dumps(summary))
    else:
        print("\n".join(format_summary_lines(dataset)))
    require_boxes(dataset)
    report_path = report_path or get_default_output_path(REPORT_FILE_NAME, dataset.formats)
    check_outside_data_directories(report_path, dataset.formats)
    write_atomically(report_path, render_dataset_report(dataset).encode(errors="replace"))
    console.print(f"Report: {report_path}")


def _resolve_report_path(output_path: Path, overwrite: bool) -> Path:
    """Return `output_path` if it is an HTML or existing file, or else a new file inside it."""
    if output_path.suffix.lower() in HTML_SUFFIXES or output_path.is_file():
        check_output_path(output_path, overwrite)
        return output_path
    return UniquePathAllocator().allocate_path(output_path / REPORT_FILE_NAME)


def _run_convert(args: Namespace) -> None:
    from dtd_yolo.data.convert import write_coco_dataset
    from dtd_yolo.data.loading import require_boxes
    from dtd_yolo.data.summary import print_summary

    dataset = read_data(args)
    print_summary(dataset)
    require_boxes(dataset)
    write_coco_dataset(dataset, args.out)
    for split in dataset.splits:
        print(args.out / "annotations" / f"{split}.json")


def _run_synth(args: Namespace) -> None:
    from dtd_yolo.data.synthetic import write_synthetic_dataset

    write_synthetic_dataset(args.out, args.images)
    print(args.out)
