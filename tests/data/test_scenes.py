import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo.data.loading import load_data
from dtd_yolo.data.scenes import get_source_name
from tests.data.writers import write_images
from tests.helpers import make_random_image, write_file


def count_scenes(root, stems):
    for stem in stems:
        write_images(root, [f"{stem}.jpg"])
        write_file(root / f"{stem}.txt", "0 .5 .5 .25 .25")
    return len({sample.scene for sample in load_data(root).get_split("all")})


@pytest.mark.parametrize(
    "stems",
    [
        ["a_mp4-0_jpg.rf.0a", "a_mp4-30_jpg.rf.1b"],
        ["a_MOV-0001_jpg.rf.0a", "a_MOV-0002_jpg.rf.1b"],
        ["a.mp4_12", "a.mp4_13"],
        ["a_frame_001", "a_frame_002"],
        ["a", "a_0_0_96_64", "a_48_0_144_64"],
        ["a_0_0_640_640_png.rf.0a", "a_512_0_1152_640_png.rf.1b"],
        ["p1__1024__0___0", "p1__1024__824___0"],
        ["a_tile_0_0", "a_tile_0_1"],
    ],
)
def test_load_data_images_of_one_source_are_one_scene(stems, tmp_path):
    assert count_scenes(tmp_path, stems) == 1


@pytest.mark.parametrize(
    "stems",
    [
        ["a_mp4-0_jpg.rf.0a", "b_mp4-0_jpg.rf.1b"],
        ["img_001_jpg.rf.0a", "img_002_jpg.rf.1b"],
        ["cam_2024_1_5_12_30", "cam_2024_1_6_12_30"],
        ["day/1", "night/1"],
    ],
)
def test_load_data_unrelated_images_are_separate_scenes(stems, tmp_path):
    assert count_scenes(tmp_path, stems) == 2


@given(
    st.text("abc1", min_size=1), st.integers(0, 9000), st.integers(0, 9000), st.integers(32, 999)
)
def test_get_source_name_any_slice_returns_image_name(name, x, y, slice_size):
    assert get_source_name(f"{name}_{x}_{y}_{x + slice_size}_{y + slice_size}") == name


def test_load_data_mirrored_copy_is_one_scene(tmp_path):
    image = make_random_image(0)
    write_file(tmp_path / "a.jpg", image)
    write_file(tmp_path / "b.jpg", image[:, ::-1].copy())
    assert len({sample.scene for sample in load_data(tmp_path).get_split("all")}) == 1
