"""Provide synthetic images in which the stored test model detects drones."""

import numpy as np

from dtd_yolo.data.synthetic import draw_scene


def make_drone_scene(width, height):
    """Return an image that contains at least one drone, and the drones' (N, 4) boxes."""
    scenes = (draw_scene(width, height, np.random.default_rng(seed)) for seed in range(9))
    return next((image, boxes) for image, boxes in scenes if len(boxes))
