"""Keeping the classes that the fine-tuning data lacks, by distillation from the starting model."""

import copy
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from dtd_yolo.checkpoint.metadata import RETENTION_KEY
from dtd_yolo.config.class_plan import ClassPlan
from dtd_yolo.engine.distillation import (
    compute_distillation_loss,
    disable_classes,
    predict_top_scores,
    predict_unlabeled_objects,
)
from dtd_yolo.engine.silhouettes import draw_silhouette
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.models.layers.prediction_layers import NUM_BOX_FIELDS
from dtd_yolo.models.weights import get_class_layers

IMAGE_SIZE = 128
SCORING_BATCH_SIZE = 32


class ClassRetentionHook(Hook):
    """Adds a distillation loss on generated silhouettes (pseudo-rehearsal) to every training step.

    The teacher is a frozen copy of the model as it was loaded. It is not a submodule, so
    only `last.pth` stores it. The Runner registers this hook with the config's `class_retention`.

    Args:
        pool_size: the number of generated silhouettes. Each step samples those that the teacher
            assigns to a retained class, equally for each class.
        batch_size: silhouettes in a step.
        loss_weight: the distillation's weight against the detection losses.
        ignore_thr: an unlabeled object that the teacher gives this score for a retained class is
            an ignored region, not background.
        logit_offset: subtracted from the retained classes' logits in the detection losses (logit
            adjustment), so that their absence from the data is not learned as their being rare.
    """

    def __init__(
        self,
        plan: ClassPlan,
        pool_size: int = 2048,
        batch_size: int = 16,
        loss_weight: float = 2.0,
        ignore_thr: float = 0.4,
        logit_offset: float = 2.0,
    ) -> None:
        self.plan = plan
        self.retained_ids = list(plan.retained_ids)
        self.pool_size = pool_size
        self.batch_size = batch_size
        self.loss_weight = loss_weight
        self.ignore_thr = ignore_thr
        self.logit_offset = logit_offset
        self._stored_teacher: dict[str, Tensor] | None = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if RETENTION_KEY in checkpoint:
            self._stored_teacher = checkpoint[RETENTION_KEY]["teacher"]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        meta = checkpoint["meta"]
        meta["dataset_meta"] = {**meta["dataset_meta"], "classes": self.plan.classes}
        teacher = {name: tensor.cpu() for name, tensor in self.teacher.state_dict().items()}
        checkpoint[RETENTION_KEY] = {"retained_ids": self.retained_ids, "teacher": teacher}

    def before_train(self, runner: Any) -> None:
        runner.message_hub.update_info("retained_class_ids", self.retained_ids)
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        self.teacher = copy.deepcopy(model).eval().requires_grad_(False)
        if self._stored_teacher:
            self.teacher.load_state_dict(self._stored_teacher)
        else:
            disable_classes(self.teacher, [origin is None for origin in self.plan.origins])
        rng = np.random.default_rng([runner.seed, runner.rank])
        images = np.stack([draw_silhouette(IMAGE_SIZE, rng) for _ in range(self.pool_size)])
        self.pool = torch.from_numpy(images).to(model.data_preprocessor.device)
        scores = torch.cat(
            [
                predict_top_scores(self.teacher, self._normalize_images(batch))
                for batch in self.pool.split(SCORING_BATCH_SIZE)
            ]
        )
        weights = scores[:, self.retained_ids].square() + 1e-12
        self.sampling_weights = (weights / weights.sum(0)).sum(1)
        self._handles = (
            model.register_forward_pre_hook(self._prepare_detection_losses, with_kwargs=True),
            model.register_forward_hook(self._add_distillation_loss, with_kwargs=True),
        )

    def after_train(self, runner: Any) -> None:
        for handle in self._handles:
            handle.remove()

    def _normalize_images(self, images: Tensor) -> Tensor:
        return normalize_and_pad(images, self.teacher.data_preprocessor.pad_size_divisor)

    def _prepare_detection_losses(self, model: Any, args: tuple, kwargs: dict) -> Any:
        if kwargs.get("mode") != "loss":
            return None
        self._offset_handle = get_class_layers(model).register_forward_hook(self._offset_logits)
        if roi_head := getattr(model, "look_head", None):
            roi_head.eval()  # Its batch norm keeps the statistics of all the classes.
        gt = BatchGTInstances.from_data_samples(kwargs["data_samples"])
        image_indices, boxes, scores = predict_unlabeled_objects(
            self.teacher, kwargs["inputs"], gt, self.ignore_thr
        )
        max_scores, class_ids = scores.max(1)
        is_retained = torch.isin(class_ids, class_ids.new_tensor(self.retained_ids))
        is_ignored = is_retained & (max_scores >= self.ignore_thr)
        gt = gt._replace(
            ignored_bboxes=torch.cat([gt.ignored_bboxes, boxes[is_ignored]]),
            ignored_image_indices=torch.cat([gt.ignored_image_indices, image_indices[is_ignored]]),
        )
        return args, kwargs | {"data_samples": gt}

    def _offset_logits(self, layers: Any, _: tuple, pred_maps: list[Tensor]) -> list[Tensor]:
        offsets = pred_maps[0].new_zeros(NUM_BOX_FIELDS + layers.num_classes)
        offsets[NUM_BOX_FIELDS:][self.retained_ids] = self.logit_offset
        offsets = offsets.repeat(layers.num_base_priors)[:, None, None]
        return [pred_map - offsets for pred_map in pred_maps]

    def _add_distillation_loss(self, model: Any, _: tuple, kwargs: dict, losses: Any) -> Any:
        if kwargs.get("mode") != "loss":
            return None
        self._offset_handle.remove()
        indices = torch.multinomial(self.sampling_weights, self.batch_size, replacement=True)
        images = self.pool[indices]
        inputs = self._normalize_images(images.flip(2) if torch.rand(()) < 0.5 else images)
        # Distill the model as it runs at test time, with its running statistics.
        norms = [
            module
            for module in model.modules()
            if isinstance(module, _BatchNorm) and module.training
        ]
        for norm in norms:
            norm.eval()
        loss = compute_distillation_loss(model, self.teacher, inputs)
        for norm in norms:
            norm.train()
        return losses | {"loss_distill": self.loss_weight * loss}
