"""Associate detections across frames by distance, because tiny boxes rarely overlap."""

import math

import numpy as np

from dtd_yolo.monitoring.frame_analyzer import FrameDetections
from dtd_yolo.monitoring.smoothing import compute_ema_weight
from dtd_yolo.structures.bbox import get_box_centers, get_box_sizes

# In frame diagonals per second: the speed of an object, and the error of an estimated velocity.
MAX_SPEED = 2.0
MAX_VELOCITY_ERROR = 0.35
# In frame diagonals, from the predicted position.
MAX_GATING_RADIUS = 0.15
MAX_SIZE_RATIO = 3.0
# EMA time constants.
VELOCITY_EMA_SECONDS = 0.08
POSITION_EMA_SECONDS = 2.0
# A track is deleted after this long without a detection.
MAX_GAP_SECONDS = 1.0
# In pixels. The displacement of a smaller box is measured against this size.
MIN_REFERENCE_SIZE = 8


class Track:
    """Estimate one object's motion, relative to the scene and relative to the image.

    Positions are (2,) pixel coordinates in the current frame. Velocities are in pixels per second.

    Attributes:
        box, scores: the (4,) box and (C,) class scores of the detection at `last_seen_time`.
        center, box_size: the center and the longer side of `box`.
        hit_count: the number of detections so far.
    """

    def __init__(self, box: np.ndarray, scores: np.ndarray, time: float) -> None:
        self._set_detection(box, scores, time)
        self.hit_count = 1
        self._scene_velocity = np.zeros(2)
        self._image_velocity = np.zeros(2)
        self._smoothed_scene_position = self.center
        self._smoothed_image_position = self.center

    def _set_detection(self, box: np.ndarray, scores: np.ndarray, time: float) -> None:
        self.box = box
        self.scores = scores
        self.last_seen_time = time
        self.center = get_box_centers(box)
        self.box_size = float(get_box_sizes(box).max())
        # This is `center`, transformed by the camera motion since `last_seen_time`.
        self._scene_position = self.center

    @property
    def displacement(self) -> float:
        """Return the distance from the smoothed position, in box sizes.

        A lamp is fixed in the scene and a burnt-in clock is fixed in the image, so this is the
        minimum over both reference frames.
        """
        scene_distance = math.hypot(*(self._scene_position - self._smoothed_scene_position))
        image_distance = math.hypot(*(self.center - self._smoothed_image_position))
        return min(scene_distance, image_distance) / max(self.box_size, MIN_REFERENCE_SIZE)

    def apply_camera_motion(self, transform: np.ndarray) -> None:
        """Map the scene positions to the next frame with a (2, 3) affine `transform`."""
        linear_part = transform[:, :2]
        translation = transform[:, 2]
        self._scene_position = linear_part @ self._scene_position + translation
        self._smoothed_scene_position = linear_part @ self._smoothed_scene_position + translation

    def predict_positions(self, time: float) -> np.ndarray:
        """Return (2, 2) positions: for constant velocity in the scene, and in the image.

        The second applies when the camera follows the object.
        """
        elapsed_seconds = time - self.last_seen_time
        scene_prediction = self._scene_position + self._scene_velocity * elapsed_seconds
        image_prediction = self.center + self._image_velocity * elapsed_seconds
        return np.array([scene_prediction, image_prediction])

    def get_gating_radius(self, time: float, frame_diagonal: float) -> float:
        """Return the maximum distance in pixels from a predicted position to a matching box."""
        speed = MAX_SPEED if self.hit_count == 1 else MAX_VELOCITY_ERROR
        relative_radius = min(speed * (time - self.last_seen_time), MAX_GATING_RADIUS)
        return self.box_size + frame_diagonal * relative_radius

    def update(self, box: np.ndarray, scores: np.ndarray, time: float) -> None:
        """Add a matched detection."""
        elapsed_seconds = max(time - self.last_seen_time, 1e-3)
        center = get_box_centers(box)

        has_velocity = self.hit_count > 1
        weight = compute_ema_weight(elapsed_seconds, VELOCITY_EMA_SECONDS) if has_velocity else 1
        scene_velocity = (center - self._scene_position) / elapsed_seconds
        image_velocity = (center - self.center) / elapsed_seconds
        self._scene_velocity += weight * (scene_velocity - self._scene_velocity)
        self._image_velocity += weight * (image_velocity - self._image_velocity)

        # These are not updated in place, because both start as the same array as `center`.
        weight = compute_ema_weight(elapsed_seconds, POSITION_EMA_SECONDS)
        scene_step = weight * (center - self._smoothed_scene_position)
        image_step = weight * (center - self._smoothed_image_position)
        self._smoothed_scene_position = self._smoothed_scene_position + scene_step
        self._smoothed_image_position = self._smoothed_image_position + image_step

        self._set_detection(box, scores, time)
        self.hit_count += 1


class Tracker:
    """Match each frame's detections to tracks, greedily by cost.

    Attributes:
        tracks: the active tracks, oldest first.
    """

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._previous_time = -math.inf

    def update(self, detections: FrameDetections) -> None:
        """Delete expired tracks, update matched ones, and start one for each unmatched box."""
        # The gap ends at the previous frame, so that a low frame rate does not expire every track.
        self.tracks = [
            track
            for track in self.tracks
            if self._previous_time - track.last_seen_time <= MAX_GAP_SECONDS
        ]
        self._previous_time = detections.time
        for track in self.tracks:
            track.apply_camera_motion(detections.camera_motion)

        unmatched_tracks = set(range(len(self.tracks)))
        unmatched_boxes = set(range(len(detections.boxes)))
        for track_index, box_index in self._rank_candidate_pairs(detections):
            if track_index in unmatched_tracks and box_index in unmatched_boxes:
                self.tracks[track_index].update(
                    detections.boxes[box_index], detections.scores[box_index], detections.time
                )
                unmatched_tracks.remove(track_index)
                unmatched_boxes.remove(box_index)
        self.tracks += [
            Track(detections.boxes[index], detections.scores[index], detections.time)
            for index in sorted(unmatched_boxes)
        ]

    def _rank_candidate_pairs(self, detections: FrameDetections) -> list[list[int]]:
        """Return the [track index, box index] pairs that pass gating, in ascending cost order."""
        if not self.tracks or not len(detections.boxes):
            return []
        time = detections.time
        diagonal = detections.diagonal
        predictions = np.array([track.predict_positions(time) for track in self.tracks])
        track_radii = np.array([track.get_gating_radius(time, diagonal) for track in self.tracks])
        centers = get_box_centers(detections.boxes)
        track_indices, box_indices = _find_nearby_pairs(predictions, track_radii, centers)

        # Each of the following arrays has one element per pair.
        offsets = predictions[track_indices] - centers[box_indices, None]
        distances = np.linalg.norm(offsets, axis=2).min(1)
        radii = track_radii[track_indices]
        track_sizes = np.array([track.box_size for track in self.tracks])[track_indices]
        box_sizes = get_box_sizes(detections.boxes).max(1)[box_indices]
        log_size_ratios = abs(np.log(box_sizes / track_sizes))
        track_scores = np.array([track.scores for track in self.tracks]).max(1)[track_indices]
        score_differences = abs(detections.scores.max(1)[box_indices] - track_scores)
        # A large radius contains many boxes, so tracks with a precise prediction match first.
        uncertainties = np.log(radii / track_sizes)
        costs = 2 * distances / radii + uncertainties + log_size_ratios + 2 * score_differences

        is_valid = (distances <= radii) & (log_size_ratios <= math.log(MAX_SIZE_RATIO))
        pairs = np.column_stack([track_indices, box_indices])[is_valid]
        return pairs[costs[is_valid].argsort(kind="stable")].tolist()


def _find_nearby_pairs(
    predictions: np.ndarray, radii: np.ndarray, centers: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the track indices and box indices of the pairs within a Chebyshev distance bound.

    The bound is cheap, and limits the cost computation for a swarm to nearby pairs.

    Args:
        predictions: (T, 2, 2), two predicted positions per track.
        radii: (T,) gating radii.
        centers: (N, 2) box centers.
    """
    is_near_x = abs(predictions[:, :, None, 0] - centers[:, 0]) <= radii[:, None, None]
    is_near_y = abs(predictions[:, :, None, 1] - centers[:, 1]) <= radii[:, None, None]
    is_near = is_near_x & is_near_y  # (T, 2, N)
    return np.nonzero(is_near[:, 0] | is_near[:, 1])
