_base_ = ["mmdet::_base_/models/faster-rcnn_r50_fpn.py", "../_base_/recipe_crops.py"]

# The original, ResNet-50 with 512 RoIs per image, completes too few iterations on a CPU budget.
model = dict(
    backbone=dict(depth=18, frozen_stages=-1, norm_eval=False, init_cfg=None),
    neck=dict(
        in_channels=[64, 128, 256, 512], out_channels=64, num_outs=4, norm_cfg=dict(type="BN")
    ),
    rpn_head=dict(
        in_channels=64,
        feat_channels=64,
        anchor_generator=dict(_delete_=True, type="KMeansAnchorGenerator", strides=(4, 8, 16, 32)),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64),
        bbox_head=dict(in_channels=64, fc_out_channels=256),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(ignore_iof_thr=0.5)),
        rpn_proposal=dict(nms_pre=100, max_per_img=50),
        rcnn=dict(assigner=dict(ignore_iof_thr=0.5), sampler=dict(num=32)),
    ),
    test_cfg=dict(
        rpn=dict(max_per_img=100), rcnn=dict(score_thr=0.01, nms=dict(iou_threshold=0.3))
    ),
)
# Without batch norm in the FPN and a lower learning rate here, the box head has dead ReLUs.
optim_wrapper = dict(
    type="Bfloat16OptimWrapper", paramwise_cfg=dict(custom_keys=dict(roi_head=dict(lr_mult=0.15)))
)
