"""Importing this module registers every model, dataset, metric and engine part in MMDetection."""

import dtd_yolo.metrics
import dtd_yolo.models  # noqa: F401
from dtd_yolo.datasets import CropBatchSampler, CropDataset, FrameDataset, MosaicAffine
from dtd_yolo.engine.hooks.checkpoint_hook import AtomicCheckpointHook
from dtd_yolo.engine.hooks.checkpoint_meta_hook import CheckpointMetaHook
from dtd_yolo.engine.hooks.epoch_seed_hook import EpochSeedHook
from dtd_yolo.engine.hooks.freeze_norm_hook import FreezeNormHook
from dtd_yolo.engine.hooks.hard_negative_mining_hook import HardNegativeMiningHook
from dtd_yolo.engine.hooks.logging_hooks import (
    BufferedRuntimeInfoHook,
    ProgressHook,
    ShortEpochLoggerHook,
)
from dtd_yolo.engine.hooks.loss_check_hook import LossCheckHook
from dtd_yolo.engine.hooks.training_timer_hook import TrainingTimerHook
from dtd_yolo.engine.hooks.visualization_hook import ModelClassesVisualizationHook
from dtd_yolo.engine.loops import BudgetTrainLoop
from dtd_yolo.engine.optimizers.bfloat16_optim_wrapper import Bfloat16OptimWrapper
from dtd_yolo.engine.optimizers.muon_adamw import MuonAdamW
from dtd_yolo.engine.runner import DTDRunner
from dtd_yolo.engine.schedulers import BudgetCosineLR
from dtd_yolo.metrics.drone_metric import DroneMetric

__all__ = [
    "AtomicCheckpointHook",
    "Bfloat16OptimWrapper",
    "BudgetCosineLR",
    "BudgetTrainLoop",
    "BufferedRuntimeInfoHook",
    "CheckpointMetaHook",
    "CropBatchSampler",
    "CropDataset",
    "DTDRunner",
    "DroneMetric",
    "EpochSeedHook",
    "FrameDataset",
    "FreezeNormHook",
    "HardNegativeMiningHook",
    "LossCheckHook",
    "ModelClassesVisualizationHook",
    "MosaicAffine",
    "MuonAdamW",
    "ProgressHook",
    "ShortEpochLoggerHook",
    "TrainingTimerHook",
]
