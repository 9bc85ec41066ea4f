from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from dtd_yolo.datasets import FrameDataset
from dtd_yolo.datasets.dataset_cache import clear_dataset_cache, load_cached_dataset
from dtd_yolo.media.images import read_image
from dtd_yolo.utils.errors import UserError
from tests.datasets.helpers import build_dataset, write_coco_dataset
from tests.helpers import make_random_image, write_file

INSTANCES = [
    [([10, 10, 30, 20], 0, False), ([50, 30, 90, 60], 0, True)],
    [],
    [([5, 5, 25, 25], 1, False)],
    [([40, 8, 60, 30], 1, False), ([2, 40, 20, 60], 0, False)],
]
LOADERS = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}]


@pytest.fixture(scope="module")
def dataset_cfg(tmp_path_factory):
    data_root = write_coco_dataset(tmp_path_factory.mktemp("coco"), INSTANCES)
    return {"type": "FrameDataset", "split": "all", "data_root": data_root, "pipeline": LOADERS}


def get_image_numbers(dataset):
    paths = [dataset.get_data_info(index)["img_path"] for index in range(len(dataset))]
    return [int(Path(path).stem) for path in paths]


def test_frame_dataset_data_list_has_mmdet_instances(dataset_cfg):
    dataset = build_dataset(dataset_cfg)
    assert dataset.metainfo["classes"] == ("drone", "bird")
    assert dataset.data_list[0]["instances"] == [
        {"bbox": [10, 10, 30, 20], "bbox_label": 0, "ignore_flag": 0},
        {"bbox": [50, 30, 90, 60], "bbox_label": 0, "ignore_flag": 1},
    ]
    assert dataset.get_cat_ids(3) == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "expected_numbers"),
    [
        ({}, [0, 1, 2, 3]),
        ({"serialize_data": True}, [0, 1, 2, 3]),
        ({"indices": [3, 0]}, [3, 0]),
        ({"max_frames": 2}, [0, 2]),
        ({"filter_cfg": {"filter_empty_gt": True}}, [0, 2, 3]),
        ({"filter_cfg": {"filter_empty_gt": True}, "test_mode": True}, [0, 1, 2, 3]),
        ({"filter_cfg": {"min_size": 65}}, []),
    ],
)
def test_frame_dataset_selection_argument_selects_frames(dataset_cfg, arguments, expected_numbers):
    assert get_image_numbers(build_dataset(dataset_cfg, **arguments)) == expected_numbers


def test_frame_dataset_exclude_paths_affects_no_other_dataset(dataset_cfg):
    exclude_paths = [build_dataset(dataset_cfg).data_list[0]["img_path"]]
    dataset = build_dataset(dataset_cfg, exclude_paths=exclude_paths, max_frames=2)
    assert get_image_numbers(dataset) == [1, 3]
    assert get_image_numbers(build_dataset(dataset_cfg)) == [0, 1, 2, 3]


@pytest.mark.parametrize(("classes", "labels"), [(("bird", "drone"), [0, 1]), (("Bird",), [0])])
def test_frame_dataset_metainfo_classes_map_labels_by_name(dataset_cfg, classes, labels):
    dataset = build_dataset(dataset_cfg, metainfo={"classes": classes})
    assert dataset.metainfo["classes"] == classes
    assert dataset.get_cat_ids(3) == labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metainfo": {"classes": ["kite"]}}, "the data has"),
        ({"filter_cfg": {"bbox_min_size": 4}}, "no key 'bbox_min_size'"),
        ({"max_frames": 0}, "max_frames must be"),
        ({"data_options": {"step": 2}}, "'step'"),
    ],
)
def test_frame_dataset_invalid_argument_is_refused(dataset_cfg, arguments, message):
    with pytest.raises(UserError, match=message):
        build_dataset(dataset_cfg, **arguments)


def test_frame_dataset_loose_data_in_training_is_refused(dataset_cfg):
    dataset = build_dataset(dataset_cfg, data_options={"loose": [dataset_cfg["data_root"]]})
    with pytest.raises(UserError, match="use the crop recipe"):
        dataset[0]


def test_frame_dataset_concat_and_repeat_wrappers_load_frames(dataset_cfg):
    repeated_cfg = {"type": "RepeatDataset", "dataset": dataset_cfg, "times": 2}
    dataset = build_dataset({"type": "ConcatDataset", "datasets": [dataset_cfg, repeated_cfg]})
    assert [len(dataset[index]["gt_bboxes"]) for index in range(len(dataset))] == [2, 0, 1, 2] * 3


def test_frame_dataset_multi_image_mix_wrapper_builds_mosaic(dataset_cfg):
    pipeline = [{"type": "Mosaic", "img_scale": (96, 64)}, {"type": "PackDetInputs"}]
    wrapper_cfg = {"type": "MultiImageMixDataset", "dataset": dataset_cfg, "pipeline": pipeline}
    np.random.seed(0)
    mosaic = build_dataset(wrapper_cfg)[3]
    assert mosaic["inputs"].shape == (3, 128, 192)
    assert len(mosaic["data_samples"].gt_instances) > 2


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "16bit.png", "no_end.jpg"])
def test_frame_dataset_mmdet_loader_gives_pixels_of_read_image(name, tmp_path):
    path = tmp_path / name
    image = make_random_image(0)
    if name == "16bit.png":
        write_file(path, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.uint16) + 7000)
    else:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        Image.fromarray(image).save(path, exif=exif)
    if name == "no_end.jpg":
        path.write_bytes(path.read_bytes()[:-2])
    write_file(path.with_suffix(".txt"), "0 .5 .5 .2 .2")
    dataset = build_dataset(
        {"type": "FrameDataset", "split": "all", "pipeline": LOADERS}, data_root=tmp_path
    )
    assert np.array_equal(dataset[0]["img"], read_image(path))


def test_dataset_cache_cleared_reads_changed_files(tmp_path):
    data_root = write_coco_dataset(tmp_path, INSTANCES[:3])
    data = load_cached_dataset(data_root, None)
    write_coco_dataset(tmp_path, INSTANCES)
    assert load_cached_dataset([data_root], {"frame_step": 1}) is data
    clear_dataset_cache()
    assert len(FrameDataset("all", data_root)) == 4
