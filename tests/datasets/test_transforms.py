import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.registry import TRANSFORMS as ROOT_TRANSFORMS

import dtd_yolo.datasets
from dtd_yolo.datasets import (
    ColorJitter,
    LoadCrop,
    MosaicAffine,
    RandomCloud,
    RandomCopyPaste,
    RandomHorizontalFlip,
    RandomTextOverlay,
)
from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import CropRequest, PasteRequest
from dtd_yolo.datasets.transforms.base import IGNORED_FLAG, TIGHT_FLAG
from dtd_yolo.datasets.transforms.copy_paste import extract_object_patch, jitter_brightness
from dtd_yolo.utils.errors import UserError
from tests.datasets.helpers import find_white_box, make_frame, make_results
from tests.helpers import make_sample, write_file

GRAY_IMAGE = np.full((96, 160, 3), 120, np.uint8)
OBJECT_BOX = [30, 30, 46, 40]
scales = st.floats(0.3, 3)
seeds = st.integers(0, 99)


def build_frame_cache(directory, image, box, **sample_fields):
    path = write_file(directory / "frame.png", image)
    sample = make_sample(box, path=path, size=image.shape[1::-1], **sample_fields)
    return FrameCache([sample], None, 10**6)


def load_crop(frame_cache, request, **arguments):
    rng = np.random.default_rng(request.seed)
    return LoadCrop(**arguments)({"crop_request": request, "frame_cache": frame_cache, "rng": rng})


def make_paste_results(frame_cache, image, scale=1.0, seed=0):
    pastes = (PasteRequest(0, 0, (scale, scale)),)
    request = CropRequest(0, None, (1, 1), len(image), seed, pastes)
    return make_results(image, seed=seed) | {"crop_request": request, "frame_cache": frame_cache}


def test_transform_names_shadow_no_mmcv_transform():
    # MMDetection's own registry refuses a duplicate, but would hide one in its parent.
    assert not set(dtd_yolo.datasets.__all__) & set(ROOT_TRANSFORMS.module_dict)


@given(st.integers(0, 180), st.integers(0, 80), scales, scales, seeds)
def test_load_crop_and_flip_any_scale_keep_boxes_on_their_pixels(
    tmp_path_factory, x, y, x_scale, y_scale, seed
):
    box = [x, y, x + 20, y + 12]
    directory = tmp_path_factory.mktemp("frame")
    frame_cache = build_frame_cache(directory, make_frame([box], (200, 92)), box)
    results = load_crop(frame_cache, CropRequest(0, tuple(box), (x_scale, y_scale), 96, seed))
    results = RandomHorizontalFlip(0.5)(results)
    assert results["img"].shape == (96, 96, 3)
    assert results["gt_bboxes"][0] == pytest.approx(find_white_box(results["img"]), abs=1)


@pytest.mark.parametrize(("min_visible_ratio", "flag"), [(0.7, IGNORED_FLAG), (0.1, TIGHT_FLAG)])
def test_load_crop_truncated_box_is_ignored_below_min_visible_ratio(
    tmp_path, min_visible_ratio, flag
):
    frame_cache = build_frame_cache(tmp_path, make_frame([], (200, 200)), [60, 10, 90, 20])
    request = CropRequest(0, (0, 0, 64, 64), (1, 1), 64, 0)
    results = load_crop(frame_cache, request, min_visible_ratio=min_visible_ratio)
    assert results["gt_bboxes"].tolist() == [[60, 10, 64, 20]]
    assert results["gt_ignore_flags"].tolist() == [flag]


def test_random_horizontal_flip_box_type_flips_boxes():
    results = {"img": GRAY_IMAGE, "gt_bboxes": HorizontalBoxes([[10.0, 5, 30, 15]])}
    assert RandomHorizontalFlip(1)(results)["gt_bboxes"].tensor.tolist() == [[130, 5, 150, 15]]


@pytest.mark.parametrize("transform_class", [RandomCloud, RandomTextOverlay])
@pytest.mark.parametrize(("prob", "count_range"), [(0, (0, 0)), (0.5, (15, 35)), (1, (48, 50))])
def test_overlay_prob_sets_fraction_of_changed_images(transform_class, prob, count_range):
    transform = transform_class(prob)
    images = [transform(make_results(GRAY_IMAGE, seed=seed))["img"] for seed in range(50)]
    changed_count = sum(not np.array_equal(image, GRAY_IMAGE) for image in images)
    assert count_range[0] <= changed_count <= count_range[1]


@pytest.mark.parametrize("transform_class", [RandomCloud, RandomTextOverlay])
def test_overlay_labeled_object_is_not_covered(transform_class):
    for seed in range(50):
        image = transform_class(1)(make_results(GRAY_IMAGE, [[60, 30, 100, 70]], seed))["img"]
        assert (image[32:68, 62:98] == 120).all()


def test_random_cloud_float_image_becomes_clipped_uint8():
    results = make_results(np.full((64, 64, 3), 300, np.float32), [[0, 0, 64, 64]])
    assert np.array_equal(RandomCloud(1)(results)["img"], np.full((64, 64, 3), 255))


@pytest.mark.parametrize("prob", [-0.1, 2, "0.5"])
def test_random_transform_invalid_prob_is_refused(prob):
    with pytest.raises(UserError, match=r"RandomCloud\.prob must be a number from 0 to 1"):
        RandomCloud(prob)


def test_color_jitter_zero_strength_keeps_image():
    assert np.array_equal(ColorJitter(0)(make_results(GRAY_IMAGE))["img"], GRAY_IMAGE)


def test_color_jitter_any_seed_keeps_order_of_levels():
    gradient = np.tile(np.arange(256, dtype=np.uint8)[None, :, None], (1, 1, 3))
    for seed in range(20):
        image = ColorJitter(0.4)(make_results(gradient, seed=seed))["img"]
        assert (np.diff(image.astype(int), axis=1) >= 0).all()


def test_color_jitter_spread_grows_with_strength():
    weak_spread, strong_spread = (
        np.std([jitter(make_results(GRAY_IMAGE, seed=seed))["img"][0, 0] for seed in range(50)])
        for jitter in (ColorJitter(0.1), ColorJitter(0.4))
    )
    assert strong_spread == pytest.approx(4 * weak_spread, rel=0.2)


@given(st.booleans(), st.floats(0.7, 2), seeds)
def test_random_copy_paste_any_source_box_adds_tight_box(tmp_path_factory, loose, scale, seed):
    frame_cache = build_frame_cache(
        tmp_path_factory.mktemp("frame"),
        make_frame([OBJECT_BOX], (80, 80)),
        [20, 20, 60, 50] if loose else OBJECT_BOX,
        class_ids=[2],
        loose=loose,
    )
    results = make_paste_results(frame_cache, make_frame([], (128, 128)), scale, seed)
    results = RandomCopyPaste()(results)
    assert results["gt_bboxes"][0] == pytest.approx(find_white_box(results["img"]), abs=1)
    assert results["gt_bboxes_labels"].tolist() == [2]
    assert results["gt_ignore_flags"].tolist() == [TIGHT_FLAG]


@pytest.mark.parametrize(("brightness_prob", "box_count"), [(0, 0), (1, 1)])
def test_random_copy_paste_white_on_white_is_pasted_only_with_new_brightness(
    tmp_path, brightness_prob, box_count
):
    frame_cache = build_frame_cache(tmp_path, make_frame([OBJECT_BOX], (80, 80)), OBJECT_BOX)
    results = make_paste_results(frame_cache, make_frame([], (128, 128), background=255))
    assert len(RandomCopyPaste(brightness_prob)(results)["gt_bboxes"]) == box_count


def test_random_copy_paste_without_crop_request_is_refused():
    with pytest.raises(UserError, match="needs a CropDataset"):
        RandomCopyPaste()(make_results(GRAY_IMAGE))


def test_extract_object_patch_cluttered_background_returns_none():
    noise_image = np.random.default_rng(0).integers(0, 255, (80, 80, 3), np.uint8)
    assert extract_object_patch(noise_image, np.array(OBJECT_BOX, float), False) is None


def test_jitter_brightness_uniform_object_changes_color_and_keeps_alpha():
    frame = make_frame([OBJECT_BOX], (80, 80))
    patch = extract_object_patch(frame, np.array(OBJECT_BOX, float), False)
    jittered = jitter_brightness(patch, np.random.default_rng(0))
    alpha = patch.pixels[..., 3:]
    expected_brightness = np.random.default_rng(0).uniform(20, 250)
    assert np.array_equal(jittered.pixels[..., 3:], alpha)
    assert np.allclose(jittered.pixels[..., :3], expected_brightness * alpha, atol=0.01)


def test_mosaic_affine_any_image_gives_input_size_with_boxes_on_their_pixels():
    np.random.seed(0)
    transform = MosaicAffine((96, 64))
    box_counts = []
    for _ in range(12):
        results = transform(
            make_results(make_frame([[60, 40, 130, 90]], (192, 128)), [60, 40, 130, 90])
        )
        assert results["img"].shape == (64, 96, 3)
        box_counts.append(len(results["gt_bboxes"]))
        is_in_box = np.zeros((64, 96), bool)
        for left, top, right, bottom in results["gt_bboxes"].round().astype(int):
            is_in_box[top:bottom, left:right] = True
        assert (is_in_box == (results["img"][..., 0] > 190)).mean() > 0.95
    assert max(box_counts) > 1


def test_mosaic_affine_without_input_size_is_refused():
    with pytest.raises(UserError, match="input_size"):
        MosaicAffine()
