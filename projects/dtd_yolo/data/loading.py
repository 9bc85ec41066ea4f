"""Loading of data directories as one validated `AnnotatedDataset` with splits."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.conventions import find_corner_boxes
from dtd_yolo.data.dataset_parsing import ParsedDataset, parse_dataset
from dtd_yolo.data.frame_cache import cache_frames
from dtd_yolo.data.image_info import ImageInfo, load_image_infos
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.scenes import compute_scene_ids
from dtd_yolo.data.splits import assign_splits, find_leaks
from dtd_yolo.data.structures import SPLITS, AnnotatedDataset, Sample, has_boxes
from dtd_yolo.data.summary import format_no_boxes_message
from dtd_yolo.data.validation import validate_sample
from dtd_yolo.data.validation_log import FRAME_COUNT_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError


def load_data(
    roots: str | Path | Sequence[str | Path], options: DataOptions | None = None
) -> AnnotatedDataset:
    """Parse, validate and split one or more directories, which may have only background images."""
    options = options or DataOptions()
    return validate_and_split(parse_dataset(roots, options), options)


def require_boxes(dataset: AnnotatedDataset) -> None:
    """Raise a `UserError` that names the searched directories if `dataset` has no box."""
    samples = dataset.get_split("all")
    if not has_boxes(samples):
        raise UserError(
            format_no_boxes_message(dataset.formats, len(samples), dataset.validation_log)
        )


def validate_and_split(parsed: ParsedDataset, options: DataOptions) -> AnnotatedDataset:
    """Validate the annotations against their images, then group them into scenes and splits."""
    log = parsed.validation_log
    samples = []
    annotations = []
    thumbnails = []
    for dataset_index, directory in enumerate(parsed.directories):
        for annotation, path, image_info in _load_images(directory.annotations, options, log):
            sample = validate_sample(annotation, path, image_info, parsed.classes.ids, log)
            sample.dataset_index = dataset_index
            samples.append(sample)
            annotations.append(annotation)
            thumbnails.append(image_info.thumbnail)
    if not samples:
        raise UserError(format_no_boxes_message(parsed.formats, 0, log))
    for sample, scene_id in zip(samples, compute_scene_ids(annotations, thumbnails), strict=True):
        sample.scene = scene_id

    splits: dict[str, list[Sample]] = {name: [] for name in SPLITS}
    for dataset_index, root in enumerate(parsed.formats):
        given_splits = {
            sample: annotation.split
            for sample, annotation in zip(samples, annotations, strict=True)
            if sample.dataset_index == dataset_index
        }
        root_splits = assign_splits(given_splits, root, options.split_by, options.split_seed, log)
        for name, split_samples in root_splits.items():
            splits[name] += split_samples
    splits = {name: split_samples for name, split_samples in splits.items() if split_samples}
    return AnnotatedDataset(parsed.classes.names, splits, parsed.formats, log, find_leaks(splits))


def _load_images(
    annotations: list[ImageAnnotation], options: DataOptions, log: ValidationLog
) -> list[tuple[ImageAnnotation, Path, ImageInfo]]:
    """Return each annotation that has a readable image, with that image's file and info."""
    pairs = _resolve_image_files(annotations, options.frame_step, log)
    image_infos = load_image_infos((path for _, path in pairs), log)
    images = [
        (annotation, path, image_infos[path]) for annotation, path in pairs if path in image_infos
    ]
    location = find_corner_boxes((annotation, info.size) for annotation, _, info in images)
    if location and not options.format:
        raise UserError(
            f"{location}: the boxes look like corners x1, y1, x2, y2, but this format expects a"
            " width and a height. Convert them; or, if they are sizes, confirm it with --format"
        )
    if location:
        log.add("boxes that look like corners, read as sizes because of --format", location)
    return images


def _resolve_image_files(
    annotations: list[ImageAnnotation], frame_step: int, log: ValidationLog
) -> list[tuple[ImageAnnotation, Path]]:
    """Pair each image, and every `frame_step`-th frame, with its file. Decode videos as needed."""
    indices_by_video: dict[Path, set[int]] = defaultdict(set)
    for annotation in annotations:
        if annotation.is_video_frame:
            indices_by_video[annotation.media_path].add(annotation.frame or 0)
    cached_videos = cache_frames(
        {
            video: [index for index in indices if index % frame_step == 0]
            for video, indices in indices_by_video.items()
        }
    )
    for video, indices in indices_by_video.items():
        frame_count = cached_videos[video].frame_count
        if frame_count != len(indices) or frame_count != max(indices) + 1:
            log.add(
                FRAME_COUNT_REPAIR,
                f"{video}: labels for {len(indices)} frames, {frame_count} frames in the video;"
                f" the last annotated frame is {max(indices)}",
            )

    pairs = []
    for annotation in annotations:
        frame_index = annotation.frame or 0
        if frame_index % frame_step:
            continue
        if annotation.media_path not in cached_videos:
            pairs.append((annotation, annotation.media_path))
        elif frame_file := cached_videos[annotation.media_path].frame_files.get(frame_index):
            pairs.append((annotation, frame_file))
    return pairs
