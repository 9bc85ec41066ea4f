"""The data record of a checkpoint: the trained-on images, and a manifest for resuming."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtd_yolo.data.digests import TrainedImages, compute_digest, compute_sample_digests
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

MANIFEST_KEY = "data_manifest"
# The change that a difference in each field of a manifest entry indicates.
FIELD_CHANGES = ("with other pixels", "with other labels", "moved to another split")


@dataclass(frozen=True)
class DataRecord:
    """The data of a run.

    Attributes:
        trained_images: those of this run, and of the checkpoints that it descends from.
        manifest: for each sample's name, its content digest, its labels' digest and its split.
    """

    trained_images: TrainedImages = field(default_factory=TrainedImages)
    manifest: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: AnnotatedDataset) -> "DataRecord":
        split_names = {
            sample: name for name, samples in reversed(data.splits.items()) for sample in samples
        }
        digests = compute_sample_digests(list(split_names))
        roots = list(data.formats)
        manifest = {}
        for sample, split in split_names.items():
            root = roots[sample.dataset_index]
            name = Path(root).name + sample.name.removeprefix(root)
            arrays = (sample.boxes, sample.class_ids, sample.ignored_boxes)
            labels = b"".join(array.tobytes() for array in arrays) + bytes(sample.loose)
            fields = (digests[sample][1].hex(), compute_digest(labels).hex(), split)
            manifest[f"{sample.dataset_index}:{name}"] = " ".join(fields)
        return cls(TrainedImages.from_data(data, digests), manifest)

    def __or__(self, other: "DataRecord") -> "DataRecord":
        return DataRecord(
            self.trained_images | other.trained_images, self.manifest | other.manifest
        )

    def add_to_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"] |= self.trained_images.to_metadata()
        checkpoint[MANIFEST_KEY] = self.manifest

    def check_unchanged(self, checkpoint: dict[str, Any], path: str) -> None:
        """Raise a `UserError` if the data differs from that of the run which wrote `checkpoint`."""
        if (stored := checkpoint.get(MANIFEST_KEY)) is None:
            console.print(f"{path} has no record of its data, so changes to it cannot be checked")
            return
        changes = defaultdict(list)
        for name in sorted(stored.keys() | self.manifest.keys()):
            if name not in stored or name not in self.manifest:
                changes["removed" if name in stored else "added"].append(name)
                continue
            fields = zip(stored[name].split(), self.manifest[name].split(), strict=True)
            for change, (old, new) in zip(FIELD_CHANGES, fields, strict=True):
                if old != new:
                    changes[change].append(name)
        if changes:
            details = "; ".join(
                f"{len(names):,} {change}, such as {names[0].partition(':')[2]}"
                for change, names in changes.items()
            )
            raise UserError(
                f"cannot resume: the data has changed since {path} was written. Images: {details}."
                f" Restore the data, or use another --work-dir with --fine-tune {path}"
            )
