import numpy as np
import pytest
import torch
from mmdet.datasets.transforms import PackDetInputs

from dtd_yolo.datasets import PackCropInputs, PackFrameInputs, collate_crops
from dtd_yolo.datasets.transforms.base import IGNORED_FLAG, LOOSE_FLAG, TIGHT_FLAG
from tests.datasets.helpers import make_results

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


@pytest.mark.parametrize("image", [IMAGE, IMAGE[:, ::-1], IMAGE[..., 0], IMAGE.astype(np.float32)])
def test_pack_frame_inputs_any_layout_equals_pack_det_inputs(image):
    results = {"img": image, "img_shape": image.shape[:2], "flip": True}
    actual = PackFrameInputs()(results)
    expected = PackDetInputs()(results)
    assert torch.equal(actual["inputs"], expected["inputs"])
    assert actual["data_samples"].metainfo == expected["data_samples"].metainfo


def test_pack_crop_inputs_mixed_flags_separates_ignored_and_marks_loose():
    results = make_results(IMAGE, [[0, 0, 1, 1], [1, 1, 2, 2], [2, 2, 3, 3]])
    results["gt_ignore_flags"][:] = LOOSE_FLAG, IGNORED_FLAG, TIGHT_FLAG
    data_sample = PackCropInputs()(results)["data_samples"]
    assert data_sample.gt_instances.bboxes.tolist() == [[0, 0, 1, 1], [2, 2, 3, 3]]
    assert data_sample.gt_instances.loose.tolist() == [True, False]
    assert data_sample.ignored_instances.bboxes.tolist() == [[1, 1, 2, 2]]


def test_collate_crops_mixed_sizes_pads_right_and_bottom():
    crops = [PackCropInputs()(make_results(image)) for image in (IMAGE, IMAGE[:4, :5])]
    expected = np.zeros_like(IMAGE)
    expected[:4, :5] = IMAGE[:4, :5]
    assert np.array_equal(collate_crops(crops)["inputs"], [IMAGE, expected])


def test_collate_crops_out_of_range_floats_saturate():
    image = np.array([[[-5, 99.6, 300]]], np.float32)
    inputs = collate_crops([PackCropInputs()(make_results(image))])["inputs"]
    assert inputs.dtype == torch.uint8
    assert inputs.ravel().tolist() == [0, 100, 255]
