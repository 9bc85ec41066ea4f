# The default recipe. A drone covers a thousandth of a frame, so train on small crops at native
# resolution, mine hard negatives, and validate on whole frames.
_base_ = ["data.py", "runtime.py"]

train_dataloader = dict(
    batch_size=32,
    # None selects 0 on a CPU, and the number of spare cores with a GPU.
    num_workers=None,
    sampler=dict(type="DefaultSampler"),
    batch_sampler=dict(type="CropBatchSampler", steps=250, crop_size=128, pastes=1.5),
    dataset=dict(
        type="CropDataset",
        split="train",
        cache_gb=2,
        # docs/augmentation.md shows how to change, add or remove one step.
        pipeline=[
            dict(type="LoadCrop"),
            dict(type="RandomCloud", prob=0.0),
            dict(type="RandomCopyPaste", brightness_prob=0.5),
            dict(type="RandomHorizontalFlip", prob=0.5),
            dict(type="RandomTextOverlay", prob=0.05),
            dict(type="ColorJitter", strength=0.4),
            dict(type="PackCropInputs"),
        ],
    ),
)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=28, val_interval=4)
default_hooks = dict(
    mining=dict(type="HardNegativeMiningHook", interval=3, megapixels=150),
    freeze_norm=dict(type="FreezeNormHook"),
)

optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="MuonAdamW", lr=8e-3, weight_decay=0.03)
)
# The learning rate scales with the square root of the total batch size, for Adam and Muon.
auto_scale_lr = dict(enable=True, base_batch_size=32, power=0.5)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
