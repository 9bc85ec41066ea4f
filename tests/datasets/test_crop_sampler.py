import numpy as np
import pytest

from dtd_yolo.datasets import FrameDataset
from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import HardNegatives
from dtd_yolo.structures.bbox import get_box_sizes
from dtd_yolo.utils.errors import UserError
from tests.datasets.helpers import build_crop_dataset, build_sampler, make_frame, write_coco_dataset
from tests.helpers import make_sample, write_file

FRAME = make_frame([[0, 0, 9, 9]], (200, 200))


@pytest.fixture
def samples(tmp_path):
    paths = [write_file(tmp_path / f"{index}.png", FRAME) for index in range(20)]
    return [make_sample([0, 0, 9, 9], path=path) for path in paths]


def test_frame_cache_dataset_over_limit_is_partitioned(samples):
    frame_cache = FrameCache(samples, None, 5 * FRAME.nbytes)
    partitions = [frame_cache.select_working_set(index, seed=0) for index in range(4)]
    assert sorted(np.concatenate(partitions)) == list(range(20))


@pytest.mark.parametrize(("max_bytes", "frame_count"), [(5 * FRAME.nbytes, 5), (0, 1)])
def test_frame_cache_all_frames_read_stays_within_limit(samples, max_bytes, frame_count):
    frame_cache = FrameCache(samples, None, max_bytes)
    for index in range(20):
        assert np.array_equal(frame_cache[index], FRAME)
    assert frame_cache.cached_bytes == frame_count * FRAME.nbytes


def test_crop_batch_sampler_object_larger_than_crop_is_kept_whole(tmp_path):
    write_coco_dataset(tmp_path, [[([100, 100, 500, 400], 0, False)]], size=(600, 500))
    dataset = build_crop_dataset(tmp_path)
    for batch in build_sampler(dataset, steps=4, crop_size=64, object_share=1):
        assert len(batch) == 2
        for request in batch:
            (box,) = dataset[request]["data_samples"].gt_instances.bboxes.numpy()
            expected_size = np.multiply((400, 300), request.scale)
            assert get_box_sizes(box) == pytest.approx(expected_size, rel=0.02)


def test_crop_batch_sampler_every_batch_has_configured_ratios(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset)
    sampler = build_sampler(dataset, 20, steps=5, object_share=0.5, false_alarm_share=0.25)
    sampler.hard_negatives = HardNegatives(np.array([3]), np.array([[1, 2, 3, 4]]), np.ones(1))
    focus_boxes = [[request.focus_box for request in batch] for batch in sampler]
    assert [boxes.count((1, 2, 3, 4)) for boxes in focus_boxes] == [5] * 5
    assert [boxes.count(None) for boxes in focus_boxes] == [5] * 5


def test_crop_batch_sampler_batches_depend_only_on_epoch(synthetic_dataset):
    sampler = build_sampler(build_crop_dataset(synthetic_dataset), steps=3, pastes=1.5)
    batches = list(sampler)
    assert batches == list(sampler)
    sampler.sampler.set_epoch(1)
    assert batches != list(sampler)


def test_crop_batch_sampler_frame_dataset_is_refused(synthetic_dataset):
    with pytest.raises(UserError, match="needs a CropDataset, not a FrameDataset"):
        build_sampler(FrameDataset("train", synthetic_dataset))
