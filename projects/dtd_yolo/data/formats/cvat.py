"""CVAT XML: "for images" lists the shapes of each image, and "for video" those of each track."""

from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import ImageAnnotation, ParsedAnnotations
from dtd_yolo.data.conventions import check_corner_order
from dtd_yolo.data.fields import parse_declared_size
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.formats.cvat_shapes import parse_raw_box, parse_shape
from dtd_yolo.data.formats.cvat_tracks import parse_tracks
from dtd_yolo.data.image_finder import ImageFinder
from dtd_yolo.data.names import find_split_token, get_media_stem, normalize_name, normalize_path
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.parsing import read_xml
from dtd_yolo.data.validation_log import MISSING_IMAGE_REPAIR, ValidationLog
from dtd_yolo.data.video_frames import CVAT_FRAME_NAME_PATTERN, VideoFinder
from dtd_yolo.utils.errors import UserError

SUFFIX = ".xml"


def matches_format(file_index: FileIndex) -> bool:
    return file_index.contains_marker(SUFFIX, b"<annotations")


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    image_finder = ImageFinder(file_index)
    video_finder = VideoFinder(file_index)
    annotations = []
    for label_file in file_index.get_files(SUFFIX):
        root = read_xml(label_file)
        if root.tag != "annotations":
            log.add("XML file that holds no CVAT annotations, not used", label_file)
            continue
        check_corner_order([parse_raw_box(node, label_file) for node in root.iter("box")])
        split = file_index.get_split(label_file) or find_split_token(label_file.stem)
        video = _find_video(root, label_file, video_finder, file_index)
        annotations += _parse_image_task(root, label_file, split, video, image_finder, log)
        if root.find("track") is not None or root.find("image") is None:
            annotations += _parse_video_task(root, label_file, split, video, image_finder, log)
    log_unused_media(file_index.images, annotations, log)
    return ParsedAnnotations(annotations)


def _has_multiple_tasks(root: Any) -> bool:
    return len(root.findall("meta/project/tasks/task")) > 1


def _find_video(
    root: Any, label_file: Path, finder: VideoFinder, file_index: FileIndex
) -> Path | None:
    """Match the task's source or name, the XML file's name or directory, or the only video."""
    if _has_multiple_tasks(root):
        return None
    names = (root.findtext("meta//source", ""), root.findtext("meta//name", ""), label_file.name)
    stems = [get_media_stem(normalize_path(name)) for name in names]
    stems.append(normalize_name(label_file.parent.name))
    if len(file_index.videos) == 1 and len(file_index.get_files(SUFFIX)) == 1:
        stems.append(get_media_stem(file_index.videos[0]))
    return finder.find_video(stems, label_file)


def _parse_image_task(
    root: Any,
    label_file: Path,
    default_split: str | None,
    video: Path | None,
    finder: ImageFinder,
    log: ValidationLog,
) -> list[ImageAnnotation]:
    """Parse the <image> elements. They denote frames of `video` if none matches an image file."""
    nodes = root.findall("image")
    names = [
        (node.get("name", ""), find_split_token(node.get("subset", "")) or default_split)
        for node in nodes
    ]
    images = finder.find_images(names, label_file)
    has_images = any(images)
    annotations = []
    for node, (name, split), image in zip(nodes, names, images, strict=True):
        frame_match = CVAT_FRAME_NAME_PATTERN.fullmatch(normalize_path(name).stem)
        if image:
            annotation = ImageAnnotation(image, [], split)
            if frame_match:
                annotation.scene_key = (label_file, node.get("task_id"))
        elif video and frame_match and not has_images:
            annotation = ImageAnnotation(video, [], split, clip=video, frame=int(frame_match[1]))
        else:
            log.add(MISSING_IMAGE_REPAIR, f"{label_file}:{node.sourceline}: {name}")
            continue
        for shape in node:
            if obj := parse_shape(shape, shape.get("label", ""), label_file, log):
                annotation.objects.append(obj)
        annotation.declared_size = parse_declared_size(node.get("width"), node.get("height"))
        annotation.is_annotated = len(node) > 0
        annotations.append(annotation)
    return annotations


def _parse_video_task(
    root: Any,
    label_file: Path,
    split: str | None,
    video: Path | None,
    finder: ImageFinder,
    log: ValidationLog,
) -> list[ImageAnnotation]:
    """Parse the <track> elements, for the frames of `video` or else for exported frame images."""
    if _has_multiple_tasks(root):
        raise UserError(
            f"{label_file}: contains the tracks of several tasks; export each task separately"
        )
    objects_by_frame = parse_tracks(root, label_file, log)
    split = split or find_split_token(root.findtext("meta//subset", ""))
    if video:
        return [
            ImageAnnotation(video, objects, split, clip=video, frame=frame_index)
            for frame_index, objects in objects_by_frame.items()
        ]
    names = [f"frame_{frame_index:06d}" for frame_index in objects_by_frame]
    images = finder.find_images([(name, split) for name in names], label_file)
    if any(objects_by_frame.values()) and not any(images):
        video_name = root.findtext("meta//source") or label_file.stem
        raise UserError(
            f"{label_file}: contains tracks, but neither their video {video_name!r} nor"
            f" {names[0]} was found"
        )
    annotations = []
    for name, image, objects in zip(names, images, objects_by_frame.values(), strict=True):
        if image:
            annotations.append(ImageAnnotation(image, objects, split, scene_key=label_file))
        else:
            log.add(MISSING_IMAGE_REPAIR, f"{label_file}: {name}")
    return annotations
