_base_ = ["b_three-levels.py"]

model = dict(
    backbone=dict(out_indices=(0, 1, 3)),
    neck=dict(lateral="reorg", in_channels=(64, 128, 512)),
)
