"""MMDetection datasets, samplers and transforms, registered on import."""

import dtd_yolo.mmdet_patches  # noqa: F401

# isort: split
from dtd_yolo.datasets.collate import collate_crops
from dtd_yolo.datasets.crop_dataset import CropDataset
from dtd_yolo.datasets.frame_dataset import FrameDataset
from dtd_yolo.datasets.samplers.crop_sampler import CropBatchSampler
from dtd_yolo.datasets.transforms.base import RandomTransform
from dtd_yolo.datasets.transforms.cloud import RandomCloud
from dtd_yolo.datasets.transforms.copy_paste import RandomCopyPaste
from dtd_yolo.datasets.transforms.flip import RandomHorizontalFlip
from dtd_yolo.datasets.transforms.formatting import PackCropInputs, PackFrameInputs
from dtd_yolo.datasets.transforms.loading import LoadCrop
from dtd_yolo.datasets.transforms.mosaic import MosaicAffine
from dtd_yolo.datasets.transforms.photometric import ColorJitter
from dtd_yolo.datasets.transforms.text_overlay import RandomTextOverlay

__all__ = [
    "ColorJitter",
    "CropBatchSampler",
    "CropDataset",
    "FrameDataset",
    "LoadCrop",
    "MosaicAffine",
    "PackCropInputs",
    "PackFrameInputs",
    "RandomCloud",
    "RandomCopyPaste",
    "RandomHorizontalFlip",
    "RandomTextOverlay",
    "RandomTransform",
    "collate_crops",
]
