"""Videos with the ground truth of every annotated frame, for alarm evaluation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dtd_yolo.data.dataset_parsing import parse_dataset
from dtd_yolo.data.image_info import ImageInfo
from dtd_yolo.data.loading import validate_and_split
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.structures import Sample
from dtd_yolo.data.summary import format_repair_lines
from dtd_yolo.data.validation import validate_sample
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

MAX_FRAME_DISTANCE = 8


@dataclass(frozen=True)
class Clip:
    """A video, and the ground truth of its annotated frames by frame index."""

    path: Path
    frames: dict[int, Sample]

    def find_nearest_sample(self, frame_index: int) -> tuple[Sample, int] | None:
        """Return the nearest annotated frame and its distance, up to `MAX_FRAME_DISTANCE`."""
        for distance in range(MAX_FRAME_DISTANCE + 1):
            for index in (frame_index - distance, frame_index + distance):
                if index in self.frames:
                    return self.frames[index], distance
        return None


def load_clips(
    roots: Sequence[str], options: DataOptions, split: str
) -> tuple[tuple[str, ...], list[Clip]]:
    """Return the class names, and the videos of `split`."""
    parsed = parse_dataset(roots, options)
    dataset = validate_and_split(parsed, options)
    sample_by_clip = {sample.clip: sample for sample in dataset.get_split(split)}
    for line in format_repair_lines(dataset.validation_log):
        console.print(line)

    frames_by_video: dict[Path, dict[int, Sample]] = defaultdict(dict)
    for directory in parsed.directories:
        for annotation in directory.annotations:
            if not annotation.is_video_frame or annotation.clip not in sample_by_clip:
                continue
            # Only some frames were decoded; the others have the same size and loose flag.
            decoded_sample = sample_by_clip[annotation.clip]
            image_info = ImageInfo(*decoded_sample.size, orientation=1, thumbnail=b"")
            video = annotation.media_path
            sample = validate_sample(
                annotation, video, image_info, parsed.classes.ids, ValidationLog()
            )
            sample.loose = decoded_sample.loose
            frames_by_video[video][annotation.frame or 0] = sample
    if not frames_by_video:
        raise UserError(f"the {split} split has no annotated video files; alarms need video")
    return dataset.classes, [Clip(video, frames) for video, frames in frames_by_video.items()]
