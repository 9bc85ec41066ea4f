_base_ = ["e_shufflenet.py"]

model = dict(backbone=dict(reorg_stem=True, stage_blocks=(3, 5, 3)))
