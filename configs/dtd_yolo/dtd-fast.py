_base_ = ["../_base_/recipe_crops.py"]

model = dict(
    type="SecondLookDetector",
    data_preprocessor=dict(type="FramePreprocessor", input_size=None),
    backbone=dict(type="DenseBackbone", channels=(16, 32, 64, 96), depths=(1, 2, 1)),
    neck=dict(type="AdditiveNeck", in_channels=(32, 64, 96), kernel_sizes=(1, 1)),
    bbox_head=dict(
        type="DTDHead",
        in_channels=(32, 64, 96),
        # One square prior per level makes the head anchor-free: it only selects a box's level.
        anchor_generator=dict(
            type="YOLOAnchorGenerator",
            strides=(8, 16, 32),
            base_sizes=[[(18, 18)], [(48, 48)], [(128, 128)]],
        ),
        bbox_coder=dict(type="StrideBBoxCoder"),
        # The first stage has little capacity, and its recall matters more than its localization.
        loss_bbox=dict(type="CompleteIoULoss", loss_weight=0.3),
        loss_loose_bbox=dict(type="LooseBoxLoss", loss_weight=0.3),
        loss_obj=dict(type="DenseQualityFocalLoss", loss_weight=1.0),
    ),
    look_head=dict(
        type="SecondLookHead",
        num_classes=None,  # Taken from the data, or from a checkpoint.
        backbone=dict(type="ShortResNet", depth=12),
        looks_per_step=32,
        roi_extractor=dict(type="RoICropExtractor", roi_size=48, context_ratio=2.0),
        proposal_selector=dict(type="NMSProposalSelector", iou_threshold=0.3),
        bbox_coder=dict(type="WindowBBoxCoder"),
        sampler=dict(
            type="HardNegativeRoISampler", pos_fraction=0.6, pos_iou_thr=0.35, neg_iou_thr=0.15
        ),
        augmentation=dict(
            type="RoIAugmentation",
            jitter_ratio=0.15,
            rotate_prob=0.4,
            desaturate_prob=0.5,
            blur_prob=0.2,
            invert_prob=0.15,
        ),
        loss_cls=dict(type="SmoothedCrossEntropyLoss", loss_weight=1.0),
        loss_bbox=dict(type="CompleteIoULoss", loss_weight=3.0),
        loss_loose_bbox=dict(type="LooseBoxLoss", loss_weight=3.0),
    ),
    train_cfg=dict(assigner=dict(type="ShapeAssigner")),
    test_cfg=dict(
        look_thr=0.3,
        min_looks=4,
        max_looks=1200,
        static_looks=100,
        look_box_share=0.75,
        score_thr=0.01,
        nms=dict(type="nms", iou_threshold=0.15),
        max_per_img=1000,
    ),
)

train_cfg = dict(max_epochs=22, val_interval=2)
# Only depthwise layers need frozen batch norm statistics, and this model has none.
default_hooks = dict(mining=dict(interval=3, megapixels=200), freeze_norm=None)
optim_wrapper = dict(
    type="Bfloat16OptimWrapper", paramwise_cfg=dict(custom_keys=dict(look_head=dict(lr_mult=0.5)))
)
# `--fine-tune` merges this in. A low learning rate without Muon preserves the RoI head's features.
fine_tuning = dict(
    optim_wrapper=dict(
        paramwise_cfg=dict(custom_keys=dict(look_head=dict(lr_mult=0.05, muon=False)))
    )
)
