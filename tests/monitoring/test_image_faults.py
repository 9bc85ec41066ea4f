from pathlib import Path

import av
import numpy as np
import pytest

from benchmarks.rtsp_rig import write_camera_clip
from dtd_yolo.media.live.decoding import decode_frames
from dtd_yolo.monitoring.image_faults import FreezeDetector, ObstructionDetector
from tests.monitoring.scenes import make_flight_frames

SCENE = make_flight_frames(1)[0]


def make_sky(color, gradient=0):
    return np.zeros_like(SCENE) + color + np.linspace(0, gradient, len(SCENE))[:, None, None]


def add_noise(image, sigma, seed=0):
    noise = sigma * np.random.default_rng(seed).standard_normal((*image.shape[:2], 1), np.float32)
    return (image + noise).clip(0, 255).astype(np.uint8)


def add_clock(image, level=255):
    image = image.copy()
    image[4:14, 4:100] = level
    return image


def find_frozen_frames(images, crf):
    """Encode `images` as H.264 at 10 frames/s, and return whether each frame counts as frozen."""
    detector = FreezeDetector()
    with av.open(write_camera_clip(Path("a.mp4"), images, 10, crf=crf)) as container:
        return [
            detector.update(frame.luma, frame.is_key_frame, frame.timestamp)
            for frame in filter(None, decode_frames(container, read_timeout=30))
        ]


def test_freeze_detector_repeated_frame_in_h264_is_frozen():
    assert find_frozen_frames([SCENE] * 120, crf="20")[90]


def test_freeze_detector_static_scene_with_skip_frames_is_not_frozen():
    images = [add_noise(SCENE, 1.5, seed=index // 10) for index in range(120)]
    assert not any(find_frozen_frames(images, crf="35"))


def test_freeze_detector_noiseless_clear_sky_is_not_frozen():
    image = make_sky((220, 170, 130), gradient=20).astype(np.uint8)
    assert not any(find_frozen_frames([image] * 120, crf="20"))


def test_freeze_detector_running_clock_in_ignored_region_is_frozen():
    detector = FreezeDetector([np.array([[0, 0], [0.4, 0], [0.4, 0.1], [0, 0.1]])])
    results = [
        detector.update(add_clock(SCENE[..., 0], level=time), True, time) for time in range(8)
    ]
    assert results == [False] * 6 + [True] * 2


@pytest.mark.parametrize(
    ("color", "gradient", "follows_scene", "expected"),
    [
        ((6, 6, 6), 0, False, "black"),
        ((255, 255, 255), 0, False, "white"),
        ((60, 60, 60), 0, False, "covered"),
        ((160, 160, 160), 0, True, "covered"),
        ((30, 40, 80), 25, True, "covered"),
        ((220, 170, 130), 0, True, None),  # Clear sky.
        ((190, 190, 190), 0, False, None),  # Overcast.
        ((180, 180, 180), 20, True, None),
        ((30, 30, 30), 30, False, None),  # Thermal.
        ((30, 30, 30), 70, True, None),
    ],
)
def test_obstruction_detector_smooth_image_is_classified(color, gradient, follows_scene, expected):
    detector = ObstructionDetector()
    if follows_scene:
        detector.find_fault(SCENE, 0)
    image = add_clock(add_noise(make_sky(color, gradient), sigma=4))
    assert detector.find_fault(image, time=1) == expected
