_base_ = ["a_kmeans-anchors.py"]

model = dict(
    backbone=dict(out_indices=(1, 2, 3)),
    neck=dict(in_channels=(128, 256, 512), reduce_channels=(64, 128), fuse_channels=(128, 256)),
    bbox_head=dict(
        in_channels=(128, 256, 256),
        stem_channels=(None, None, 512),
        anchor_generator=dict(strides=(8, 16, 32)),
    ),
)
