"""Approximate near-duplicate search, without comparing every pair of images."""

from collections.abc import Sequence

import numpy as np

from dtd_yolo.data.image_info import THUMBNAIL_SIZE

NUM_HASHES = 12
HASH_BITS = 64
NUM_NEIGHBORS = 3
# Near-duplicates differ by less than this fraction of their high-frequency detail, plus a
# tolerance in gray levels for compression noise.
DETAIL_FRACTION = 0.5
NOISE_TOLERANCE = 0.3
MAX_BRIGHTNESS_DIFFERENCE = 12
BLOCK_SIZE = 2048


def find_near_duplicate_pairs(thumbnails: Sequence[bytes]) -> np.ndarray:
    """Return the (P, 2) indices of near-duplicates, including horizontally flipped ones."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8)
    images = pixels.reshape(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    return _find_similar_pairs(np.concatenate([images, images[:, :, ::-1]])) % len(images)


def _find_similar_pairs(images: np.ndarray) -> np.ndarray:
    """Sort (N, H, W) images by several random projection hashes, and compare the neighbors."""
    features = images.reshape(len(images), -1).astype(np.float32)
    brightness = features.mean(1)
    features -= brightness[:, None]
    tolerances = _compute_tolerances(features.reshape(images.shape))

    rng = np.random.default_rng(0)
    pairs = [np.empty((0, 2), int)]
    for _ in range(NUM_HASHES):
        projection = rng.standard_normal((features.shape[1], HASH_BITS), np.float32)
        hashes = np.packbits(features @ projection > 0, 1).view(">u8")[:, 0]
        order = np.lexsort([brightness, hashes])
        for start in range(0, len(order), BLOCK_SIZE):
            block_indices = order[start : start + BLOCK_SIZE + NUM_NEIGHBORS]
            block_features = features[block_indices]
            for offset in range(1, NUM_NEIGHBORS + 1):
                first = block_indices[:-offset]
                second = block_indices[offset:]
                differences = block_features[offset:] - block_features[:-offset]
                distances = np.sqrt(np.square(differences).mean(1))
                brightness_differences = abs(brightness[first] - brightness[second])
                is_similar = distances <= np.minimum(tolerances[first], tolerances[second])
                is_similar &= brightness_differences <= MAX_BRIGHTNESS_DIFFERENCE
                pairs.append(np.stack([first, second], 1)[is_similar])
    return np.concatenate(pairs)


def _compute_tolerances(images: np.ndarray) -> np.ndarray:
    """Return the maximum RMS distance from each image to a near-duplicate.

    The distance scales with the image's detail, so that two different clear skies do not match.
    """
    # Second differences ignore a smooth gradient.
    second_differences = np.diff(np.diff(images, axis=1), axis=2)
    detail = np.sqrt(np.square(second_differences).mean((1, 2)))
    return DETAIL_FRACTION * detail + NOISE_TOLERANCE
