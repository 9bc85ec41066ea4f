_base_ = ["f_reorg-stem.py"]

model = dict(
    neck=dict(fuse_channels=None),
    bbox_head=dict(stem="shuffle", in_channels=(108, 216, 192), stem_channels=None),
)
