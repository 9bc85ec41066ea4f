# The paper's recipe: Mosaic on resized frames, 200 epochs, batch 16, cosine decay from 0.01.
# It needs `model.data_preprocessor.input_size`.
_base_ = ["data.py", "runtime.py"]

train_dataloader = dict(
    batch_size=16,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler"),
    dataset=dict(
        type="FrameDataset",
        split="train",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(type="MosaicAffine"),
            dict(type="YOLOXHSVRandomAug"),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=200, val_interval=10)

optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="Adam", lr=0.01, betas=(0.9, 0.999), weight_decay=5e-4)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
