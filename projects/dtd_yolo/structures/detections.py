"""Define the result of running a detector on one frame."""

from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np


class DetectionRecord(TypedDict):
    """Describe one detection in JSON output."""

    box: list[float]
    score: float
    label: str


@dataclass(frozen=True)
class Detections:
    """Hold the objects detected in one frame, in descending order of score.

    Attributes:
        boxes: (N, 4) float32, in the frame's pixels.
        scores: (N,) float32.
        class_ids: (N,) indices into `classes`.
        truncated: whether one of the model's object limits was reached, so that the frame may
            contain more objects.
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    classes: tuple[str, ...]
    truncated: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: np.ndarray | slice) -> "Detections":
        return replace(
            self,
            boxes=self.boxes[selection],
            scores=self.scores[selection],
            class_ids=self.class_ids[selection],
        )

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.class_ids]

    def to_records(self) -> list[DetectionRecord]:
        rows = zip(self.boxes.tolist(), self.scores.tolist(), self.labels, strict=True)
        return [
            {
                "box": [round(coordinate, 2) for coordinate in box],
                "score": round(score, 5),
                "label": label,
            }
            for box, score, label in rows
        ]
