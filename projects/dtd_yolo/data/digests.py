"""Content digests of samples, which identify the images that a model was trained on."""

import base64
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dtd_yolo.data.structures import AnnotatedDataset, Sample
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console, map_with_progress

# The key in a checkpoint's `meta`, and in an exported model's `trained_with`.
RECORD_KEY = "trained_images"
DIGEST_BYTES = 6
# A video's digest covers only its size and this many bytes at each end.
VIDEO_END_BYTES = 2**20


def compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _compute_video_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(VIDEO_END_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - VIDEO_END_BYTES))
        tail = file.read()
    return compute_digest(head + tail + str(size).encode())


def compute_sample_digests(samples: Sequence[Sample]) -> dict[Sample, tuple[bytes, bytes]]:
    """Return the digests of each sample's file and of its frame. They are equal for an image."""
    clips = {sample.clip for sample in samples}
    videos = {clip for clip in clips if clip and clip.is_file()}

    def get_source_file(sample: Sample) -> Path:
        return sample.clip if sample.clip and sample.clip in videos else sample.path

    def compute_file_digest(path: Path) -> bytes:
        return _compute_video_digest(path) if path in videos else compute_digest(path.read_bytes())

    paths = list(dict.fromkeys(map(get_source_file, samples)))
    file_digests = map_with_progress(compute_file_digest, paths, "Hashing files")
    digest_by_path = dict(zip(paths, file_digests, strict=True))
    digests = {}
    for sample in samples:
        file_digest = digest_by_path[get_source_file(sample)]
        frame_digest = file_digest
        if sample.clip in videos:
            frame_digest = compute_digest(file_digest + str(sample.frame).encode())
        digests[sample] = (file_digest, frame_digest)
    return digests


@dataclass(frozen=True)
class TrainedImages:
    """The digests of the training images of a model and of the models it was fine-tuned from.

    Attributes:
        is_complete: false if any of those models stored no digests.
    """

    digests: frozenset[bytes] = frozenset()
    is_complete: bool = True

    @classmethod
    def from_data(
        cls, dataset: AnnotatedDataset, digests: Mapping[Sample, tuple[bytes, bytes]]
    ) -> "TrainedImages":
        """Store one digest per training video, or one per frame if another split has others."""
        train_digests = [digests[sample] for sample in dataset.get_split("train")]
        train_frame_digests = {frame_digest for _, frame_digest in train_digests}
        held_out_file_digests = {
            file_digest
            for file_digest, frame_digest in digests.values()
            if frame_digest not in train_frame_digests
        }
        return cls(
            frozenset(
                frame_digest if file_digest in held_out_file_digests else file_digest
                for file_digest, frame_digest in train_digests
            )
        )

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "TrainedImages":
        record = metadata.get(RECORD_KEY)
        if not record:
            return cls(is_complete=False)
        packed = base64.b64decode(record["digests"])
        offsets = range(0, len(packed), DIGEST_BYTES)
        digests = frozenset(packed[offset : offset + DIGEST_BYTES] for offset in offsets)
        return cls(digests, record["complete"])

    def to_metadata(self) -> dict[str, Any]:
        packed = base64.b64encode(b"".join(sorted(self.digests))).decode()
        return {RECORD_KEY: {"digests": packed, "complete": self.is_complete}}

    def __or__(self, other: "TrainedImages") -> "TrainedImages":
        return TrainedImages(self.digests | other.digests, self.is_complete and other.is_complete)

    def find_samples(self, samples: Iterable[Sample]) -> list[Sample]:
        """Return those of `samples` that were trained on."""
        if not self.digests:
            return []
        return [
            sample
            for sample, sample_digests in compute_sample_digests(list(samples)).items()
            if not self.digests.isdisjoint(sample_digests)
        ]

    def expand_to_videos(self, samples: Sequence[Sample]) -> "TrainedImages":
        """Add the whole of each video in `samples` that has a training frame."""
        digests = compute_sample_digests(self.find_samples(samples))
        return self | TrainedImages(frozenset(file_digest for file_digest, _ in digests.values()))

    def select_samples(
        self, samples: Sequence[Sample], split: str
    ) -> tuple[list[Sample], dict[str, Any]]:
        """Return the samples to score as `split`, and the report fields about training images.

        Training images are excluded from `val` and `test`, but not from `train` and `all`.
        """
        trained_samples = self.find_samples(samples)
        is_held_out = split in ("val", "test")
        if trained_samples:
            action = "not scored" if is_held_out else "scored"
            console.print(
                f"The model was trained on {len(trained_samples):,} of the {len(samples):,} images"
                f" in {split}, such as {trained_samples[0].name}; they are {action}"
            )
        if is_held_out and not self.is_complete:
            console.print(
                "This model, or one that it was fine-tuned from, has no record of its training"
                f" images, so {split} cannot be checked for them. A generated split may contain"
                " some if the data has changed since training"
            )
        excluded_samples = set(trained_samples) if is_held_out else set()
        if len(excluded_samples) == len(samples):
            raise UserError(
                f"the model was trained on every image in {split}; `--split all` scores them"
            )
        report_fields = {
            "trained_on_images": len(trained_samples),
            "trained_on_checked": self.is_complete,
        }
        return [sample for sample in samples if sample not in excluded_samples], report_fields
