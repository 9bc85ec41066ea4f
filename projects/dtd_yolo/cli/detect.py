"""Find drones in images, directories, globs and video files."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from rich.progress import Progress

from dtd_yolo.cli.arguments import add_detection_device, add_json, parse_positive_int
from dtd_yolo.cli.signals import handle_stop_signals
from dtd_yolo.inference.backends import BACKENDS
from dtd_yolo.inference.detector import Detector
from dtd_yolo.inference.pipeline import FrameResult, detect_in_sources
from dtd_yolo.inference.sources import OUTPUT_MARKER, find_sources
from dtd_yolo.inference.writers import WRITERS
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.progress import console

DEFAULT_OUTPUTS = "jsonl,pictures"


def _parse_output_names(text: str) -> list[str]:
    names = set(text.split(","))
    if unknown_names := names - WRITERS.keys():
        raise UserError(f"--save takes {', '.join(WRITERS)}, not {min(unknown_names)!r}")
    return [name for name in WRITERS if name in names]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="an exported model or a checkpoint; default: the shipped model",
    )
    parser.add_argument(
        "--score-thr", type=float, metavar="S", help="0.001 to 1; default: the model's threshold"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the output directory")
    parser.add_argument(
        "--save", metavar="FORMATS", help=f"any of {','.join(WRITERS)}; default: {DEFAULT_OUTPUTS}"
    )
    parser.add_argument("--backend", choices=BACKENDS, help="default: the first of these")
    parser.add_argument(
        "--threads", type=parse_positive_int, metavar="N", help="CPU threads for the network"
    )
    add_detection_device(parser)
    add_json(parser)


def _format_location(result: FrameResult) -> str:
    if result.is_single_image:
        return str(result.source.path)
    if result.frame_rate is None:
        return f"{result.source.path} frame {result.frame.index}"
    return f"{result.source.path} at {result.frame.time:.2f} s"


def _print_detections(result: FrameResult) -> None:
    for record in result.detections.to_records():
        box = list(map(round, record["box"]))
        print(f"{_format_location(result)}: {record['label']} {record['score']:.2f} at {box}")


class _Reporter:
    """Print results, errors and warnings, and count them for the summary and exit status."""

    def __init__(self, as_json: bool, is_saving: bool) -> None:
        self._as_json = as_json
        self._is_saving = is_saving
        self._truncated_paths: set[Path] = set()
        self._frame_count = 0
        self._detection_count = 0
        self.has_errors = False

    def report_error(self, error: UserError) -> None:
        self.has_errors = True
        console.print(f"error: {error}")

    def report_result(self, result: FrameResult) -> None:
        if self._as_json:
            print(json.dumps(result.to_record()), flush=True)
        elif not self._is_saving:
            _print_detections(result)
        if result.detections.truncated and result.source.path not in self._truncated_paths:
            self._truncated_paths.add(result.source.path)
            console.print(
                f"warning: {_format_location(result)}: more objects than the model's limit;"
                f" only the best {len(result.detections):,} are reported"
            )
        self._frame_count += 1
        self._detection_count += len(result.detections)

    def print_summary(self, elapsed_seconds: float) -> None:
        console.print(
            f"{self._detection_count:,} detections in {self._frame_count:,} frames,"
            f" {self._frame_count / elapsed_seconds:.0f} frames/s"
        )


def run(args: Namespace) -> int:
    if args.save and not args.out:
        raise UserError("--save needs --out DIR")
    output_names = _parse_output_names(args.save or DEFAULT_OUTPUTS) if args.out else []
    reporter = _Reporter(as_json=args.json, is_saving=bool(args.out))
    sources = find_sources(args.sources, reporter.report_error)
    if not sources:
        return 1
    detector = Detector(args.model, args.score_thr, args.backend, args.threads, args.device)
    start_time = time.monotonic()
    if args.out and not args.out.exists():
        write_atomically(args.out / OUTPUT_MARKER, "")
    is_interrupted = False

    def request_stop() -> None:
        nonlocal is_interrupted
        is_interrupted = True

    with ExitStack() as stack:
        stack.enter_context(handle_stop_signals(request_stop))
        writers = [
            stack.enter_context(closing(WRITERS[name](args.out, detector.classes)))
            for name in output_names
        ]
        progress = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
        task = progress.add_task("Detecting", total=len(sources))
        if console.is_terminal:
            stack.enter_context(progress)
        for result in detect_in_sources(detector, sources):
            if is_interrupted:
                break
            if isinstance(result, UserError):
                reporter.report_error(result)
                continue
            for writer in writers:
                writer.write(result)
            reporter.report_result(result)
            if result.frame_count:
                progress.advance(task, 1 / result.frame_count)
    reporter.print_summary(time.monotonic() - start_time)
    if is_interrupted:
        raise KeyboardInterrupt
    return int(reporter.has_errors)
