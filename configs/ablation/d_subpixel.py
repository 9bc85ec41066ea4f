_base_ = ["c_reorg-laterals.py"]

model = dict(neck=dict(upsample="subpixel"))
