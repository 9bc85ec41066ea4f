custom_imports = dict(imports=["dtd_yolo.training"])
default_scope = "mmdet"
runner_type = "DTDRunner"
randomness = dict(seed=0)
# Each tensor that a data loader's worker sends holds a file descriptor.
env_cfg = dict(resource_limit=65536)

default_hooks = dict(
    checkpoint=dict(type="AtomicCheckpointHook"),
    checkpoint_meta=dict(type="CheckpointMetaHook"),
    runtime_info=dict(type="BufferedRuntimeInfoHook"),
    sync_buffers=dict(type="SyncBuffersHook"),
    logger=dict(type="ShortEpochLoggerHook", interval=50),
    epoch_seed=dict(type="EpochSeedHook"),
    loss_check=dict(type="LossCheckHook"),
    training_timer=dict(type="TrainingTimerHook"),
    progress=dict(type="ProgressHook"),
    visualization=dict(type="ModelClassesVisualizationHook"),
)
log_processor = dict(type="LogProcessor", window_size=50)
visualizer = dict(
    type="DetLocalVisualizer",
    name="visualizer",
    vis_backends=[dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")],
)
# The level of MMEngine's log in the terminal. None is `log_level`, and ERROR in `dtd` commands.
console_log_level = None
# For `--tta`. With no `tta_cfg`, views are merged with the detector's own NMS and `max_per_img`.
tta_model = dict(type="DetTTAModel", tta_cfg=None)

load_from = None
resume = False
# Classes of `load_from` that have no training box are kept by distillation, except for these:
# a list of names, or True for all. `--drop-classes` sets it.
drop_classes = []
class_retention = dict(
    pool_size=2048, batch_size=16, loss_weight=2.0, ignore_thr=0.4, logit_offset=2.0
)
