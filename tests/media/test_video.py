from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from dtd_yolo import UserError
from dtd_yolo.media.images import encode_image
from dtd_yolo.media.video import IncompleteVideoError, TruncatedVideoError, VideoReader
from tests.helpers import make_random_image, write_file, write_timed_video, write_video


def read_times(path):
    return [frame.time for frame in VideoReader(path)]


def make_pan_frames(frame_count):
    """Draw smooth motion, for which encoders choose B-frames."""
    return [np.roll(make_random_image(0), index, axis=1) for index in range(frame_count)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_video_reader_variable_frame_rate_gives_real_times(suffix):
    images = [make_random_image(0)] * 4
    path = write_timed_video(Path(f"v{suffix}"), images, [1000, 1040, 1500, 1520])
    assert read_times(path) == pytest.approx([0, 0.04, 0.5, 0.52])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((f"v.{suffix}", "libx264") for suffix in ("mp4", "avi", "asf", "mpg", "flv", "h264")),
        ("v.hevc", "libx265"),
        ("v.avi", "mpeg4"),
        ("v.mpg", "mpeg2video"),
        ("10:30.mkv", "libx264"),
    ],
)
def test_video_reader_b_frames_give_the_stream_rate_in_any_container(name, codec):
    path = write_video(Path(name), make_pan_frames(20), codec, rate=10, max_b_frames=2)
    assert read_times(path) == pytest.approx(np.arange(20) / 10)


def test_video_reader_raw_stream_without_a_rate_is_reported():
    path = write_file(Path("v.mjpeg"), encode_image(make_random_image(0), ".jpg") * 3)
    frames = []
    with pytest.raises(IncompleteVideoError, match="no frame rate"):
        frames.extend(VideoReader(path))
    assert len(frames) == 3


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_video_reader_display_matrix_gives_upright_frames(degrees, is_mirrored):
    path = write_video(
        Path("v.mp4"),
        [make_random_image(0)],
        configure=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
        sample_aspect_ratio=Fraction(2),
    )
    (frame,) = VideoReader(path)
    expected = np.rot90(make_random_image(0), degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert abs(frame.image.astype(int) - expected).mean() < 10
    assert frame.sample_aspect_ratio == (Fraction(1, 2) if degrees % 180 else 2)


def write_two_streams(path, first_images):
    """Write `first_images` as stream 0, and five 96×64 frames as stream 1."""
    with av.open(path, "w") as container:
        streams = []
        for images in (first_images, make_pan_frames(5)):
            stream = container.add_stream("libx264", 25)
            streams.append((stream, images))
            stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        for stream, images in streams:
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("size", "frame_count"), [((192, 128), 1), ((48, 32), 5)])
def test_video_reader_cover_or_substream_first_reads_the_main_stream(suffix, size, frame_count):
    path = write_two_streams(Path(f"v{suffix}"), [make_random_image(1, size)] * frame_count)
    assert [frame.image.shape for frame in VideoReader(path)] == [(64, 96, 3)] * 5


def test_video_reader_second_stream_of_equal_size_is_reported():
    with pytest.raises(IncompleteVideoError, match="stream 0, not 1"):
        read_times(write_two_streams(Path("v.mkv"), make_pan_frames(5)))


def test_video_reader_16_bit_video_keeps_its_contrast():
    thermal = np.full((64, 96), 29000, np.uint16)
    thermal[10:14, 10:14] = 29090
    (frame,) = VideoReader(write_video(Path("v.mkv"), [thermal], "ffv1", pix_fmt="gray16le"))
    assert frame.image[12, 12, 0] == 255
    assert frame.image[30, 30, 0] == 0


def test_video_reader_unsupported_color_space_names_the_file():
    ycgco = 8
    with pytest.raises(UserError, match=r"v\.mp4: cannot convert"):
        read_times(write_video(Path("v.mp4"), [make_random_image(0)], colorspace=ycgco))


@pytest.mark.parametrize(("suffix", "options"), [(".mp4", {"movflags": "faststart"}), (".mkv", {})])
def test_video_reader_truncated_file_gives_its_frames_then_an_error(suffix, options):
    images = [make_random_image(seed) for seed in range(60)]
    path = write_timed_video(Path(f"v{suffix}"), images, options=options)
    write_file(path, path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(TruncatedVideoError, match="truncated"):
        frames.extend(VideoReader(path))
    assert 20 < len(frames) < 40
