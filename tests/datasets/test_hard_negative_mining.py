import numpy as np
import pytest
from mmengine.structures import InstanceData

from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import HardNegatives
from dtd_yolo.engine.hooks.hard_negative_mining_hook import HardNegativeMiningHook
from tests.helpers import make_sample

FRAME_CACHE = FrameCache([make_sample([10, 10, 30, 30], ignored=[100, 100, 150, 150])], None, 0)
BACKGROUND_BOX = [50, 50, 60, 60]


def make_predictions(boxes, labels, scores):
    return InstanceData(bboxes=np.array(boxes), labels=np.array(labels), scores=np.array(scores))


def make_negatives(frame_indices, scores):
    boxes = np.tile(BACKGROUND_BOX, (len(scores), 1))
    return HardNegatives(np.array(frame_indices, np.int64), boxes, np.array(scores))


@pytest.mark.parametrize(
    ("box", "label", "score", "expected_count"),
    [
        pytest.param(BACKGROUND_BOX, 0, 0.5, 1, id="background"),
        pytest.param(BACKGROUND_BOX, 0, 0.04, 0, id="below min_score"),
        pytest.param([25, 25, 40, 40], 0, 0.5, 0, id="overlaps its class"),
        pytest.param([10, 10, 30, 30], 1, 0.5, 1, id="wrong class"),
        pytest.param([140, 140, 160, 160], 1, 0.5, 0, id="ignored region"),
    ],
)
def test_select_false_positives_keeps_only_errors(box, label, score, expected_count):
    predictions = make_predictions([box], [label], [score])
    negatives = HardNegativeMiningHook().select_false_positives(predictions, FRAME_CACHE, 0)
    assert negatives.boxes.tolist() == [box] * expected_count


def test_select_false_positives_over_max_per_frame_keeps_highest_scores():
    predictions = make_predictions([BACKGROUND_BOX] * 3, [0] * 3, [0.2, 0.9, 0.5])
    hook = HardNegativeMiningHook(max_per_frame=2)
    assert hook.select_false_positives(predictions, FRAME_CACHE, 0).scores.tolist() == [0.9, 0.5]


def test_merge_negatives_replaces_searched_frames_and_decays_others():
    previous = make_negatives([0, 1, 2, 3], [0.8, 0.06, 0.9, 0.9])
    searched = {2: make_negatives([2], [0.3]), 3: make_negatives([], [])}
    merged = HardNegativeMiningHook(score_decay=0.5).merge_negatives(previous, searched)
    assert merged.frame_indices.tolist() == [0, 2]
    assert merged.scores.tolist() == [0.4, 0.3]
