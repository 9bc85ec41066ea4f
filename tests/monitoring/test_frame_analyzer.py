import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import Detections
from dtd_yolo.monitoring.camera_motion import CameraMotionEstimator
from dtd_yolo.monitoring.frame_analyzer import group_by_object
from tests.helpers import make_random_image


def test_group_by_object_overlapping_classes_give_one_row():
    boxes = np.float32([[0, 0, 10, 10], [50, 0, 60, 10], [1, 0, 11, 10]])
    detections = Detections(boxes, np.array([0.9, 0.6, 0.4]), np.array([1, 0, 0]), ("a", "b"))
    grouped_boxes, grouped_scores = group_by_object(detections)
    assert grouped_boxes.tolist() == boxes[:2].tolist()
    assert grouped_scores.tolist() == [[0.4, 0.9], [0.6, 0]]


@given(st.integers(-30, 30), st.integers(-30, 30))
def test_camera_motion_estimator_pan_gives_its_translation(x_shift, y_shift):
    scene = cv2.resize(np.tile(make_random_image(1), (4, 4, 1)), (1400, 900))
    estimator = CameraMotionEstimator()
    estimator(scene[50:770, 50:1330])
    transform = estimator(scene[50 - y_shift : 770 - y_shift, 50 - x_shift : 1330 - x_shift])
    assert transform @ (640, 360, 1) == pytest.approx((640 + x_shift, 360 + y_shift), abs=1.5)


def test_camera_motion_estimator_object_in_empty_sky_gives_no_translation():
    estimator = CameraMotionEstimator()
    for left in (100, 108):
        image = np.full((480, 640, 3), 200, np.uint8)
        image[100:164, left : left + 96] = make_random_image(0)
        transform = estimator(image)
    assert transform[:, 2].tolist() == [0, 0]
