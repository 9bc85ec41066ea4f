"""Fit K-means++ anchors to a data set, and compare them with YOLOv4-tiny's."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from dtd_yolo.cli.arguments import (
    add_data,
    add_json,
    add_overwrite,
    parse_natural_number,
    parse_positive_int,
)
from dtd_yolo.cli.data_settings import read_data
from dtd_yolo.data.anchors import (
    DEFAULT_ANCHORS,
    DEFAULT_NUM_ANCHORS,
    collect_box_sizes,
    compute_anchor_quality,
    fit_anchors,
    write_anchor_file,
)
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import (
    UniquePathAllocator,
    check_output_path,
    check_outside_data_directories,
    get_default_output_path,
    write_atomically,
)
from dtd_yolo.utils.progress import console

MAX_NUM_ANCHORS = 30


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--count",
        type=int,
        choices=range(1, MAX_NUM_ANCHORS + 1),
        default=DEFAULT_NUM_ANCHORS,
        metavar="N",
        help=f"the number of anchors; default: {DEFAULT_NUM_ANCHORS}",
    )
    parser.add_argument(
        "--input-size",
        nargs=2,
        type=parse_positive_int,
        metavar=("W", "H"),
        help="default: native size",
    )
    parser.add_argument(
        "--seed", type=parse_natural_number, default=0, metavar="N", help="default: 0"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write an anchor file for a config's anchor_file"
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="default: a new .png beside --out, or in work_dirs/",
    )
    add_overwrite(parser)
    add_json(parser)
    add_data(parser, positional=True)


def run(args: Namespace) -> None:
    from dtd_yolo.data.loading import require_boxes
    from dtd_yolo.reports.box_plots import plot_anchors

    if args.out and args.plot and args.out.resolve() == args.plot.resolve():
        raise UserError(f"--out and --plot are both {args.out}")
    output_paths = [path for path in (args.out, args.plot) if path]
    for path in output_paths:
        check_output_path(path, args.overwrite)
    dataset = read_data(args)
    require_boxes(dataset)
    for path in output_paths:
        check_outside_data_directories(path, dataset.formats)

    box_sizes = collect_box_sizes(dataset.get_fitting_samples(), args.input_size)
    anchors = fit_anchors(box_sizes, args.count, args.seed)
    qualities = {
        "fitted": compute_anchor_quality(box_sizes, anchors),
        "stock": compute_anchor_quality(box_sizes, DEFAULT_ANCHORS),
    }
    if args.out:
        write_anchor_file(args.out, anchors)
    plot_path = args.plot or _get_default_plot_path(args.out, dataset.formats)
    write_atomically(plot_path, plot_anchors(box_sizes, anchors))

    if args.json:
        print(json.dumps({"anchors": anchors.tolist(), "boxes": len(box_sizes), **qualities}))
    else:
        anchor_list = " ".join(f"{width:.0f}×{height:.0f}" for width, height in anchors)
        print(f"from {len(box_sizes):,} boxes: {anchor_list}")
        for name, quality in qualities.items():
            print(
                f"{name:7} mean IoU {quality['mean_iou']:.3f},"
                f" coverage at IoU 0.5 {quality['coverage']:.1%}"
            )
    console.print(f"Plot: {plot_path}")


def _get_default_plot_path(anchor_file: Path | None, data_roots: Iterable[str]) -> Path:
    if anchor_file:
        return UniquePathAllocator().allocate_path(anchor_file.with_suffix(".png"))
    return get_default_output_path("anchors.png", data_roots)
