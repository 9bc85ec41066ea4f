_base_ = ["faster-rcnn.py"]

# The only download: 47 MB of ImageNet weights, once.
pretrained = dict(_delete_=True, type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k")
model = dict(backbone=dict(init_cfg=pretrained))
# A low learning rate without Muon preserves the backbone's pretrained features.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05, muon=False))))
