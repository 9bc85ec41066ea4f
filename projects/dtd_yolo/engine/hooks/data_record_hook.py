"""Storing a run's `DataRecord` in its checkpoints."""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from dtd_yolo.checkpoint.data_record import DataRecord


class DataRecordHook(Hook):
    """`DTDRunner` registers it for training."""

    def __init__(self, record: DataRecord) -> None:
        self.record = record

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.record.add_to_checkpoint(checkpoint)
