# How the shipped model is trained. docs/model-card.md has the command.
_base_ = ["dtd-fast.py"]

# The only download: 47 MB of ImageNet weights, once.
pretrained = dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k")
model = dict(
    look_head=dict(backbone=dict(init_cfg=pretrained), looks_per_step=24),
    # Most frames then have the same number of RoIs, and each change in it slows OpenVINO.
    test_cfg=dict(min_looks=6, look_thr=0.4, look_box_share=0.5),
)

data_options = dict(frame_step=10)
train_dataloader = dict(
    # Wider stretches restore 16:9 frames that were stored as squares.
    batch_sampler=dict(stretch=(0.75, 2.0), resize_share=0.15, resize_to=(6, 360), pastes=1.2),
    dataset=dict(cache_gb=7),
)
_base_.train_dataloader.dataset.pipeline[1].update(prob=0.25)  # RandomCloud
_base_.train_dataloader.dataset.pipeline[2].update(brightness_prob=0.4)  # RandomCopyPaste
_base_.train_dataloader.dataset.pipeline[5].update(strength=0.35)  # ColorJitter
train_cfg = dict(max_epochs=130, val_interval=13)
default_hooks = dict(mining=dict(interval=6, megapixels=300))
optim_wrapper = _base_.fine_tuning["optim_wrapper"]
