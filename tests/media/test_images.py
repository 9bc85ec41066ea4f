import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from dtd_yolo import UserError
from dtd_yolo.media.contrast import convert_to_uint8
from dtd_yolo.media.images import check_size, iter_image_frames, read_image
from tests.helpers import make_random_image, write_file


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return abs(actual.astype(int) - expected).mean()


def make_thermal_image(noise=3):
    """Draw a sky gradient of 40 counts, with a drone that is 90 counts warmer."""
    image = 29000 + np.linspace(0, 40, 128)[:, None] + np.zeros(160)
    image[60:66, 80:86] += 90
    return (image + np.random.default_rng(0).normal(0, noise, image.shape)).astype(np.uint16)


def get_drone_contrast(image):
    return image[61:65, 81:85].mean() - image[61:65, 60:70].mean()


def test_read_image_gray_and_alpha_keep_their_values():
    image = make_random_image(0)
    with_alpha = np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])
    assert (read_image(write_file(Path("a.png"), with_alpha)) == image).all()
    assert (read_image(write_file(Path("g.png"), image[..., 0])) == image[..., :1]).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_read_image_dead_pixel_does_not_set_the_range(suffix):
    thermal = np.full((64, 96), 29000, np.uint16)
    thermal[10:14, 10:14] = 29090
    thermal[40, 40] = 0
    image = read_image(write_file(Path(f"t{suffix}"), thermal))
    assert image.dtype == np.uint8
    assert image[12, 12, 0] == 255
    assert image[30, 30, 0] == 0


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize(
    ("region", "value", "dtype"),
    [
        (np.s_[5:15, 5:15], 60000, np.uint16),
        (np.s_[:50, :50], 65535, np.uint16),
        (np.s_[:, :50], 0, np.uint16),
        (np.s_[100:], np.nan, np.float32),
        (np.s_[100:], np.inf, np.float32),
        (np.s_[100:], -9999, np.float32),
    ],
)
def test_read_image_outlier_region_keeps_thermal_contrast(region, value, dtype, noise):
    thermal = make_thermal_image(noise).astype(dtype)
    thermal[region] = value
    assert get_drone_contrast(read_image(write_file(Path("t.tif"), thermal))) > 60


@given(st.integers(1, 30000), st.integers(0, 2**16 - 1))
def test_convert_to_uint8_any_range_preserves_order(offset, seed):
    image = (offset + np.random.default_rng(seed).lognormal(4, 1, (24, 24))).astype(np.uint16)
    converted = convert_to_uint8(image).ravel()[image.ravel().argsort()]
    assert (np.diff(converted.astype(int)) >= 0).all()


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_convert_to_uint8_constant_image_is_black(value):
    assert not convert_to_uint8(np.full((8, 8), value, np.float32)).any()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_orientation_gives_upright_pixels(suffix, orientation):
    stored_image = Image.fromarray(make_random_image(0))
    stored_image.getexif()[ExifTags.Base.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored_image))[..., ::-1]
    path = Path(f"a{suffix}")
    stored_image.save(path, exif=stored_image.getexif().tobytes(), quality=95)
    assert compute_mean_error(read_image(path), expected) < 8


@pytest.mark.parametrize("progressive", [0, 1])
def test_read_image_jpeg_without_end_marker_is_used(progressive):
    options = (cv2.IMWRITE_JPEG_PROGRESSIVE, progressive)
    jpeg = cv2.imencode(".jpg", make_random_image(0), options)[1].tobytes()
    expected = read_image(write_file(Path("complete.jpg"), jpeg))
    assert np.array_equal(read_image(write_file(Path("a.jpg"), jpeg[:-2])), expected)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_read_image_truncated_file_is_refused(suffix):
    path = write_file(Path(f"a{suffix}"), make_random_image(0))
    with pytest.raises(UserError, match="truncated"):
        read_image(write_file(path, path.read_bytes()[:-900]))


def test_read_image_over_pixel_limit_is_refused_from_its_header():
    content = bytearray(write_file(Path("a.png"), make_random_image(0)).read_bytes())
    content[16:24] = struct.pack(">II", 17000, 17000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UserError, match="17000×17000 is over the limit"):
        read_image(write_file(Path("a.png"), bytes(content)))


def test_read_image_phone_photo_is_within_the_limit():
    check_size(16320, 12240, "200 megapixels")
    path = write_file(Path("a.jpg"), np.zeros((6936, 9248), np.uint8))
    assert read_image(path).shape == (6936, 9248, 3)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_iter_image_frames_multi_frame_file_gives_every_frame(suffix):
    first_page, *other_pages = (
        Image.fromarray(make_random_image(seed)[..., ::-1]) for seed in range(3)
    )
    path = Path(f"a{suffix}")
    first_page.save(path, append_images=other_pages, save_all=True, duration=200, lossless=True)
    frames = list(iter_image_frames(path))
    errors = [compute_mean_error(frame.image, make_random_image(frame.index)) for frame in frames]
    assert errors == [0] * 3
    assert frames[2].time == pytest.approx(0 if suffix == ".tif" else 0.4)
    with pytest.raises(UserError, match="has 3 frames"):
        read_image(path)


def test_read_image_jpeg_with_embedded_preview_is_one_image():
    photo = Image.fromarray(make_random_image(0))
    photo.save("a.jpg", "MPO", append_images=[photo.resize((24, 16))], save_all=True)
    assert read_image(Path("a.jpg")).shape == (64, 96, 3)
