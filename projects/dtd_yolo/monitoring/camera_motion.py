"""Estimate the global image motion between consecutive frames."""

import cv2
import numpy as np

# The approximate longer side, in pixels, at which features are tracked.
THUMBNAIL_SIZE = 320
MAX_CORNER_COUNT = 60
MIN_INLIER_COUNT = 8
# Inliers must span this fraction of the longer side, or they may all be on one flying object.
MIN_INLIER_EXTENT = 0.2
IDENTITY_TRANSFORM = np.eye(2, 3)


class CameraMotionEstimator:
    """Track corners in a gray thumbnail of each frame."""

    def __init__(self) -> None:
        self._previous_thumbnail: np.ndarray | None = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return the (2, 3) affine transform from the previous frame's pixels to those of `image`.

        It is the identity if there are too few features, as in an empty sky.
        """
        downscale_factor = max(1, round(max(image.shape) / THUMBNAIL_SIZE))
        thumbnail = _create_thumbnail(image, downscale_factor)
        previous_thumbnail = self._previous_thumbnail
        self._previous_thumbnail = thumbnail
        if previous_thumbnail is None:
            return IDENTITY_TRANSFORM
        transform = _estimate_transform(previous_thumbnail, thumbnail)
        if transform is None:
            return IDENTITY_TRANSFORM
        return transform * (1, 1, downscale_factor)


def _create_thumbnail(image: np.ndarray, downscale_factor: int) -> np.ndarray:
    width = max(1, image.shape[1] // downscale_factor)
    height = max(1, image.shape[0] // downscale_factor)
    # 2× supersampling is much faster than area interpolation over every pixel.
    supersampled = cv2.cvtColor(cv2.resize(image, (2 * width, 2 * height)), cv2.COLOR_BGR2GRAY)
    return cv2.resize(supersampled, (width, height))


def _estimate_transform(previous: np.ndarray, current: np.ndarray) -> np.ndarray | None:
    """Fit a similarity transform to the optical flow, or return None if it is unreliable."""
    corners = cv2.goodFeaturesToTrack(previous, MAX_CORNER_COUNT, qualityLevel=0.01, minDistance=12)
    if corners is None or len(corners) < MIN_INLIER_COUNT:
        return None
    tracked_corners, flow_status, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, corners, corners.copy(), winSize=(13, 13)
    )
    if flow_status.sum() < MIN_INLIER_COUNT:
        return None
    source_points = corners[flow_status > 0]
    target_points = tracked_corners[flow_status > 0]
    transform, inlier_mask = cv2.estimateAffinePartial2D(
        source_points, target_points, ransacReprojThreshold=0.7
    )
    if transform is None or inlier_mask.sum() < max(MIN_INLIER_COUNT, len(source_points) / 3):
        return None
    inlier_extent = np.ptp(source_points[inlier_mask[:, 0] > 0], axis=0).max()
    return transform if inlier_extent >= MIN_INLIER_EXTENT * max(previous.shape) else None
