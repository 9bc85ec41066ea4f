# The paper's baseline. Lists run from the finest level to the coarsest.
_base_ = ["../_base_/recipe_crops.py"]

model = dict(
    type="DTDDetector",
    data_preprocessor=dict(type="FramePreprocessor", input_size=None),
    backbone=dict(type="CSPDarknetTiny", out_indices=(2, 3)),
    neck=dict(
        type="DTDNeck",
        in_channels=(256, 512),
        top_channels=256,
        reduce_channels=(128,),
        fuse_channels=(256,),
    ),
    bbox_head=dict(
        type="DTDHead",
        num_classes=None,  # Taken from the data, or from a checkpoint.
        in_channels=(256, 256),
        stem_channels=(None, 512),
        anchor_generator=dict(
            type="YOLOAnchorGenerator",
            strides=(16, 32),
            base_sizes=[[(10, 14), (23, 27), (37, 58)], [(81, 82), (135, 169), (344, 319)]],
        ),
        bbox_coder=dict(type="StrideBBoxCoder"),
        loss_bbox=dict(type="CompleteIoULoss", loss_weight=2.0),
        loss_loose_bbox=dict(type="LooseBoxLoss", loss_weight=2.0),
        loss_obj=dict(type="DenseQualityFocalLoss", loss_weight=1.0),
        loss_cls=dict(type="CrossEntropyLoss", loss_weight=1.0),
    ),
    train_cfg=dict(assigner=dict(type="ShapeAssigner")),
    test_cfg=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.3), max_per_img=1000),
)
