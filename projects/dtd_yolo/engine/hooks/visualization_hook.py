"""Drawing predictions with the model's class names, which can differ from the data's."""

import copy
from collections.abc import Sequence
from typing import Any

from mmdet.engine import DetVisualizationHook
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample


@HOOKS.register_module()
class ModelClassesVisualizationHook(DetVisualizationHook):
    """MMDetection's hook, for a `DTDRunner`.

    The visualizer names predictions and ground truth from one list, so this gives it the model's
    classes followed by the data's.
    """

    def _relabel_samples(
        self, runner: Any, dataset: Any, samples: Sequence[DetDataSample]
    ) -> Sequence[DetDataSample]:
        model_classes = runner.resolution.class_plan.classes
        data_classes = tuple(dataset.metainfo["classes"])
        if not model_classes or model_classes == data_classes:
            return samples
        self._visualizer.dataset_meta = {"classes": model_classes + data_classes}
        samples = copy.deepcopy(samples)
        for sample in samples:
            if "labels" in sample.get("gt_instances", ()):
                sample.gt_instances.labels += len(model_classes)
        return samples

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: dict, outputs: Any) -> None:
        if self.draw:
            outputs = self._relabel_samples(runner, runner.val_dataloader.dataset, outputs)
            super().after_val_iter(runner, batch_idx, data_batch, outputs)

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: dict, outputs: Any) -> None:
        if self.draw:
            outputs = self._relabel_samples(runner, runner.test_dataloader.dataset, outputs)
            super().after_test_iter(runner, batch_idx, data_batch, outputs)
