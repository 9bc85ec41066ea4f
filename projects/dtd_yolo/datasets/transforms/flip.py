"""Horizontal flipping."""

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.transforms.base import RandomTransform, Results, get_boxes


@TRANSFORMS.register_module()
class RandomHorizontalFlip(RandomTransform):
    """Flip the image and its boxes. Unlike `RandomFlip`, it draws from `results["rng"]`."""

    def apply(self, results: Results, rng: np.random.Generator) -> None:
        image = results["img"] = cv2.flip(results["img"], 1)
        boxes = get_boxes(results)
        boxes[:, ::2] = image.shape[1] - boxes[:, 2::-2]
