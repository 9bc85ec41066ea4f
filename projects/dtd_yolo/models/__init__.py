"""Model components, registered in MMDetection on import. Feature levels run from fine to coarse."""

import dtd_yolo.mmdet_patches  # noqa: F401

# isort: split
from dtd_yolo.models.backbones.csp_darknet_tiny import CSPDarknetTiny
from dtd_yolo.models.backbones.dense_backbone import DenseBackbone
from dtd_yolo.models.backbones.short_resnet import ShortResNet
from dtd_yolo.models.backbones.shufflenet_v2 import DTDShuffleNetV2
from dtd_yolo.models.data_preprocessors.frame_preprocessor import FramePreprocessor
from dtd_yolo.models.dense_heads.crop_ssd_head import CropSSDHead
from dtd_yolo.models.dense_heads.dtd_head import DTDHead
from dtd_yolo.models.detectors.dtd_detector import DTDDetector
from dtd_yolo.models.detectors.second_look_detector import SecondLookDetector
from dtd_yolo.models.layers.squeeze_excitation import SqueezeExcitation
from dtd_yolo.models.losses.bbox_losses import CompleteIoULoss, LooseBoxLoss, NWDLoss
from dtd_yolo.models.losses.classification_losses import (
    DenseQualityFocalLoss,
    SmoothedCrossEntropyLoss,
)
from dtd_yolo.models.necks.additive_neck import AdditiveNeck
from dtd_yolo.models.necks.dtd_neck import DTDNeck
from dtd_yolo.models.roi_heads.roi_augmentation import RoIAugmentation
from dtd_yolo.models.roi_heads.roi_crop_extractor import RoICropExtractor
from dtd_yolo.models.roi_heads.second_look_head import SecondLookHead
from dtd_yolo.models.task_modules.bbox_coders import StrideBBoxCoder, WindowBBoxCoder
from dtd_yolo.models.task_modules.kmeans_anchor_generator import KMeansAnchorGenerator
from dtd_yolo.models.task_modules.nwd_calculator import NWDCalculator
from dtd_yolo.models.task_modules.proposal_selector import NMSProposalSelector
from dtd_yolo.models.task_modules.roi_sampler import HardNegativeRoISampler
from dtd_yolo.models.task_modules.shape_assigner import ShapeAssigner

__all__ = [
    "AdditiveNeck",
    "CSPDarknetTiny",
    "CompleteIoULoss",
    "CropSSDHead",
    "DTDDetector",
    "DTDHead",
    "DTDNeck",
    "DTDShuffleNetV2",
    "DenseBackbone",
    "DenseQualityFocalLoss",
    "FramePreprocessor",
    "HardNegativeRoISampler",
    "KMeansAnchorGenerator",
    "LooseBoxLoss",
    "NMSProposalSelector",
    "NWDCalculator",
    "NWDLoss",
    "RoIAugmentation",
    "RoICropExtractor",
    "SecondLookDetector",
    "SecondLookHead",
    "ShapeAssigner",
    "ShortResNet",
    "SmoothedCrossEntropyLoss",
    "SqueezeExcitation",
    "StrideBBoxCoder",
    "WindowBBoxCoder",
]
