import json

import pytest

from dtd_yolo import UserError
from dtd_yolo.data import frame_cache
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.validation_log import FRAME_COUNT_REPAIR
from tests.data.writers import get_boxes, is_frame_of_seed
from tests.helpers import make_random_image, write_file, write_timed_video

ANTI_UAV_CONTENT = {"exist": [1, 0, 1], "gt_rect": [[1, 2, 3, 4], [], [10, 20, 30, 40]]}


def write_clip(root, stem, seeds, row_count=None):
    """Write a Drone-vs-Bird video in which each box's left edge is its frame index."""
    write_timed_video(root / f"{stem}.mp4", [make_random_image(seed) for seed in seeds])
    rows = (f"{frame} 1 {frame} 5 10 10 drone\n" for frame in range(row_count or len(seeds)))
    write_file(root / f"{stem}.txt", "".join(rows))


def test_load_data_frame_step_keeps_frames_aligned_with_boxes(tmp_path):
    write_clip(tmp_path, "a", range(7))
    samples = load_data(tmp_path, DataOptions(frame_step=3)).get_split("all")
    assert [sample.frame for sample in samples] == [0, 3, 6]
    for sample in samples:
        assert sample.clip == tmp_path / "a.mp4"
        assert sample.boxes[0, 0] == sample.frame
        assert is_frame_of_seed(sample, sample.frame)


def test_cache_frames_cached_video_is_not_decoded(tmp_path, monkeypatch):
    write_clip(tmp_path, "a", range(4))
    load_data(tmp_path)
    monkeypatch.delattr(frame_cache, "VideoReader")
    assert len(load_data(tmp_path, DataOptions(frame_step=2)).get_split("all")) == 2


def test_cache_frames_modified_video_is_decoded_again(tmp_path):
    write_clip(tmp_path, "a", range(4))
    load_data(tmp_path)
    write_clip(tmp_path, "a", range(10, 14))
    assert is_frame_of_seed(load_data(tmp_path).get_split("all")[0], 10)


def test_load_data_more_labels_than_frames_logs_both_counts(tmp_path):
    write_clip(tmp_path, "a", range(4), row_count=6)
    dataset = load_data(tmp_path)
    assert len(dataset.get_split("all")) == 4
    assert "labels for 6 frames, 4 frames" in dataset.validation_log[FRAME_COUNT_REPAIR][0]


def test_assign_splits_videos_are_not_divided(tmp_path):
    for index in range(5):
        write_clip(tmp_path, f"v{index}", range(10 * index, 10 * index + 3))
    splits = load_data(tmp_path).splits
    assert [len({sample.clip for sample in samples}) for samples in splits.values()] == [3, 1, 1]


@pytest.mark.parametrize("is_image_sequence", [True, False])
def test_anti_uav_images_or_video_gives_boxes_by_frame(is_image_sequence, tmp_path):
    write_file(tmp_path / "flight/IR_label.json", json.dumps(ANTI_UAV_CONTENT))
    frames = [make_random_image(seed) for seed in range(3)]
    if is_image_sequence:
        for number, image in enumerate(frames, 9):
            write_file(tmp_path / f"flight/{number}.jpg", image)
    else:
        write_timed_video(tmp_path / "flight/IR.mp4", frames)
    dataset = load_data(tmp_path)
    assert get_boxes(dataset) == {0: [[1, 2, 4, 6]], 1: [], 2: [[10, 20, 40, 60]]}
    assert all(is_frame_of_seed(sample, sample.frame) for sample in dataset.get_split("all"))


def test_anti_uav_fewer_flags_than_boxes_raises(tmp_path):
    write_file(tmp_path / "flight/IR_label.json", json.dumps(ANTI_UAV_CONTENT | {"exist": [1]}))
    with pytest.raises(UserError, match="1 `exist` flags, but 3"):
        load_data(tmp_path)
