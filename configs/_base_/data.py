# One directory or a list of them; `--data` sets this. Datasets without a `data_root` use it.
data_root = None
data_options = dict(
    format=None, frame_step=1, loose=[], rename=[], ignore=[], split_by="given", split_seed=0
)

# Validation and testing use whole frames.
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="FrameDataset",
        split="val",
        max_frames=1000,
        test_mode=True,
        pipeline=[
            dict(type="LoadImageFromFile"),
            # MMDetection's detectors need the `scale_factor` that this step records.
            dict(type="Resize", scale_factor=1.0),
            dict(type="LoadAnnotations", box_type=None),
            dict(type="PackFrameInputs"),
        ],
    ),
)
val_evaluator = dict(type="DroneMetric")
val_cfg = dict(type="ValLoop")

test_dataloader = dict(
    val_dataloader, dataset=dict(val_dataloader["dataset"], split="test", max_frames=None)
)
test_evaluator = dict(type="DroneMetric")
test_cfg = dict(type="TestLoop")

# For `--tta`. The merged result keeps the first view's ground truth, so that view is not flipped.
tta_pipeline = [
    *test_dataloader["dataset"]["pipeline"][:-1],
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="RandomFlip", prob=0.0), dict(type="RandomFlip", prob=1.0)],
            test_dataloader["dataset"]["pipeline"][-1:],
        ],
    ),
]
