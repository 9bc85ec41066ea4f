"""Interpolation of CVAT tracks into the objects of each frame."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from dtd_yolo.data.annotations import ObjectAnnotation
from dtd_yolo.data.fields import parse_non_negative_int
from dtd_yolo.data.file_index import MAX_FILES
from dtd_yolo.data.formats.cvat_shapes import parse_shape
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError


class Keyframe(NamedTuple):
    """One shape of a track. `is_outside` hides the object until the next keyframe."""

    frame_index: int
    is_outside: bool
    obj: ObjectAnnotation | None


def parse_tracks(
    root: Any, label_file: Path, log: ValidationLog
) -> dict[int, list[ObjectAnnotation]]:
    """Return the objects of every annotated frame, in frame order."""
    tracks = [_parse_keyframes(node, label_file, log) for node in root.findall("track")]
    tracks = [track for track in tracks if track]
    last_visible_frame = max(
        (keyframe.frame_index for track in tracks for keyframe in track if not keyframe.is_outside),
        default=0,
    )
    frame_range = _parse_frame_range(root, label_file, last_visible_frame)
    objects_by_frame: dict[int, list[ObjectAnnotation]] = {index: [] for index in frame_range}
    for track in tracks:
        for frame_index, obj in _iter_track_objects(track, frame_range):
            objects_by_frame.setdefault(frame_index, []).append(obj)

    # After a track that never ends `outside`, an empty frame may still show its object.
    open_track_ends = [track[-1].frame_index for track in tracks if not track[-1].is_outside]
    last_certain_frame = min(open_track_ends, default=frame_range.stop)
    uncertain_frames = {
        frame_index
        for frame_index, objects in objects_by_frame.items()
        if frame_index > last_certain_frame and not objects
    }
    if uncertain_frames:
        log.add(
            "frames after a track with no `outside` shape, left out",
            f"{label_file}: {len(uncertain_frames)} frames after frame {last_certain_frame}",
        )
    frame_indices = sorted(objects_by_frame.keys() - uncertain_frames)
    return {frame_index: objects_by_frame[frame_index] for frame_index in frame_indices}


def _parse_keyframes(track: Any, label_file: Path, log: ValidationLog) -> list[Keyframe]:
    keyframes = {}
    for shape in track:
        if shape.tag == "attribute":
            continue
        location = f"{label_file}:{shape.sourceline}"
        frame_index = parse_non_negative_int(shape.get("frame", ""), "frame", location)
        obj = parse_shape(shape, track.get("label", ""), label_file, log)
        keyframes[frame_index] = Keyframe(frame_index, shape.get("outside") == "1", obj)
    return [keyframes[frame_index] for frame_index in sorted(keyframes)]


def _parse_frame_range(root: Any, label_file: Path, last_visible_frame: int) -> range:
    """Return the video frames that the task showed to its annotator."""

    def parse_meta_field(tag: str, default: int) -> int:
        text = root.findtext(f"meta/*/{tag}") or str(default)
        return parse_non_negative_int(text, tag, f"{label_file}:1")

    step_match = re.search(r"step=([1-9]\d{0,8})", root.findtext("meta/*/frame_filter", ""))
    step = int(step_match[1]) if step_match else 1
    first_frame = parse_meta_field("start_frame", 0)
    default_last_frame = first_frame + step * max(parse_meta_field("size", 0) - 1, 0)
    last_frame = max(parse_meta_field("stop_frame", default_last_frame), last_visible_frame)
    if last_frame > MAX_FILES:
        raise UserError(f"{label_file}: frame {last_frame:,} exceeds the limit of {MAX_FILES:,}")
    return range(first_frame, last_frame + 1, step)


def _iter_track_objects(
    track: list[Keyframe], frame_range: range
) -> Iterator[tuple[int, ObjectAnnotation]]:
    """Yield the visible keyframes, then the interpolated frames, as (frame index, object)."""
    for keyframe in track:
        if keyframe.obj and not keyframe.is_outside:
            yield keyframe.frame_index, keyframe.obj
    for start, end in pairwise(track):
        if start.obj is None or start.is_outside:
            continue
        for frame_index in range(start.frame_index + 1, min(end.frame_index, frame_range.stop)):
            if frame_index in frame_range:
                weight = (frame_index - start.frame_index) / (end.frame_index - start.frame_index)
                yield frame_index, _interpolate_object(start.obj, end.obj or start.obj, weight)


def _interpolate_object(
    start: ObjectAnnotation, end: ObjectAnnotation, weight: float
) -> ObjectAnnotation:
    x1, y1, x2, y2 = (
        start_value + weight * (end_value - start_value)
        for start_value, end_value in zip(start.box, end.box, strict=True)
    )
    return replace(start, box=(x1, y1, x2, y2))
