import pytest

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data
from tests.data.writers import (
    format_voc_file,
    format_yolo_rows,
    get_boxes,
    is_frame_of_seed,
    write_images,
)
from tests.helpers import make_random_image, write_file, write_timed_video

OBJECTS = [("drone", (10, 20, 30, 36))]


def write_flight_video(root):
    write_timed_video(root / "videos/flight.mp4", [make_random_image(seed) for seed in range(6)])


def write_track(root, shapes, meta="<size>6</size>"):
    """Write a CVAT track from (frame, left, outside) rows."""
    boxes = "".join(
        f'<box frame="{frame}" outside="{outside}" xtl="{x}" ytl="5" xbr="{x + 8}" ybr="9"/>'
        for frame, x, outside in shapes
    )
    header = f"<meta><task>{meta}<source>flight.mp4</source></task></meta>"
    track = f'<track label="drone">{boxes}</track>'
    write_file(root / "annotations.xml", f"<annotations>{header}{track}</annotations>")


def load_left_edges(root):
    return {key: [box[0] for box in boxes] for key, boxes in get_boxes(load_data(root)).items()}


@pytest.mark.parametrize(
    ("suffix", "format_labels"), [(".xml", format_voc_file), (".txt", format_yolo_rows)]
)
@pytest.mark.parametrize(
    "names",
    [
        ["flight/flight_0001", "flight/flight_0004"],
        ["flight_0", "flight_3"],
        ["flight/0001", "flight/0004"],
        ["frame_000000", "frame_000003"],
    ],
)
def test_load_data_per_frame_files_label_video_frames(suffix, format_labels, names, tmp_path):
    write_flight_video(tmp_path)
    for name in names:
        write_file(tmp_path / f"Annotations/{name}{suffix}", format_labels(OBJECTS))
    dataset = load_data(tmp_path)
    assert get_boxes(dataset) == {0: [[10, 20, 30, 36]], 3: [[10, 20, 30, 36]]}
    assert all(is_frame_of_seed(sample, sample.frame) for sample in dataset.get_split("all"))


def test_cvat_track_with_keyframes_is_interpolated_until_outside(tmp_path):
    write_flight_video(tmp_path)
    write_track(tmp_path, [(1, 10, 0), (3, 30, 0), (4, 30, 1)])
    assert load_left_edges(tmp_path) == {0: [], 1: [10], 2: [20], 3: [30], 4: [], 5: []}


def test_cvat_track_with_frame_step_uses_only_annotated_frames(tmp_path):
    write_flight_video(tmp_path)
    meta = (
        "<start_frame>1</start_frame><stop_frame>5</stop_frame><frame_filter>step=2</frame_filter>"
    )
    write_track(tmp_path, [(1, 10, 0), (5, 50, 0)], meta)
    assert load_left_edges(tmp_path) == {1: [10], 3: [30], 5: [50]}


def test_cvat_track_without_end_drops_later_frames(tmp_path):
    write_flight_video(tmp_path)
    write_track(tmp_path, [(0, 10, 0), (1, 20, 0)])
    assert load_left_edges(tmp_path) == {0: [10], 1: [20]}


def test_cvat_track_with_exported_frames_labels_images(tmp_path):
    write_images(tmp_path, [f"images/frame_{index:06d}.PNG" for index in range(2)])
    write_track(tmp_path, [(0, 10, 0), (1, 10, 1)], "<size>2</size>")
    assert load_left_edges(tmp_path) == {"frame_000000": [10], "frame_000001": []}


def test_cvat_track_without_media_raises(tmp_path):
    write_track(tmp_path, [(0, 10, 0)])
    with pytest.raises(UserError, match=r"flight\.mp4"):
        load_data(tmp_path)


def test_cvat_images_of_a_video_task_label_video_frames(tmp_path):
    write_flight_video(tmp_path)
    image = '<image name="frame_000002"><box label="a" xtl="7" ytl="1" xbr="9" ybr="9"/></image>'
    write_file(tmp_path / "annotations.xml", f"<annotations>{image}</annotations>")
    assert load_left_edges(tmp_path) == {2: [7]}
