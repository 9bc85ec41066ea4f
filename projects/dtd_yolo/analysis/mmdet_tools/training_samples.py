"""The adapter for `browse_dataset.py`, which otherwise bypasses the batch sampler."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.config import Config
from mmengine.runner import Runner, set_random_seed

from dtd_yolo.analysis.mmdet_tools.script import AnalysisScript

# Smaller images are magnified, since the visualizer's label would hide a crop's objects.
MIN_DISPLAY_SIZE = 512


@DATASETS.register_module()
class TrainingSamplePreview:
    """The first `num_images` samples that `dataloader` gives in its first epoch."""

    def __init__(self, dataloader: dict[str, Any], num_images: int, seed: int) -> None:
        loader = Runner.build_dataloader(dataloader, seed=seed)
        self._dataset = loader.dataset
        self._indices = list(islice(chain.from_iterable(loader.batch_sampler), num_images))
        self.metainfo = self._dataset.metainfo

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, index in enumerate(self._indices):
            item = self._dataset[index]
            image = item["inputs"].clamp(0, 255).to(torch.uint8)
            scale = max(1, MIN_DISPLAY_SIZE // max(image.shape[1:]))
            data_sample: DetDataSample = item["data_samples"]
            gt_instances = data_sample.gt_instances
            gt_instances.bboxes = get_box_tensor(gt_instances.bboxes) * scale
            # The script names its output after `img_path`, and one frame gives many crops.
            file_name = f"{number:04d}_{Path(data_sample.img_path).stem}.jpg"
            data_sample.set_metainfo({"img_path": file_name})
            magnified_image = image.repeat_interleave(scale, 1).repeat_interleave(scale, 2)
            yield {"inputs": magnified_image, "data_samples": data_sample}


def browse_dataset(script: AnalysisScript, cfg: Config, num_images: int) -> None:
    """Draw the first `num_images` training samples of the resolved `cfg`."""
    seed = (cfg.get("randomness") or {}).get("seed") or 0
    set_random_seed(seed)
    preview = {
        "type": TrainingSamplePreview.__name__,
        "dataloader": cfg.train_dataloader,
        "num_images": num_images,
        "seed": seed,
    }
    cfg.train_dataloader = {"dataset": preview}
    cfg.visualizer = {"type": "DetLocalVisualizer", **(cfg.get("visualizer") or {})}
    cfg.visualizer.update(name=cfg.experiment_name, vis_backends=None)
    script.run_with_config(cfg)
