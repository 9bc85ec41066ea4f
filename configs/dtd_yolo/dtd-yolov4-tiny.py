_base_ = ["../ablation/g_shuffle-head.py"]

model = dict(neck=dict(shuffle_blocks=2))
