_base_ = ["d_subpixel.py"]

model = dict(
    backbone=dict(type="DTDShuffleNetV2"),
    neck=dict(
        in_channels=(24, 48, 192),
        top_channels=192,
        reduce_channels=(48, 96),
        fuse_channels=(96, 96),
    ),
    bbox_head=dict(in_channels=(96, 96, 192), stem_channels=(None, None, 96)),
)
