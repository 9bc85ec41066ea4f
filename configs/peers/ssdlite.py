_base_ = ["../_base_/recipe_crops.py"]

from mmengine.hub import get_config

model = get_config("mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py").model
model.data_preprocessor = dict(type="FramePreprocessor", input_size=None)
# The original levels, at strides 16 to 320, suit objects that fill much of a 320 pixel image.
widths = (32, 96, 1280, 512)
model.backbone.out_indices = (2, 4, 7)
model.neck.update(
    in_channels=widths[:3], out_channels=widths, level_strides=[2], level_paddings=[1]
)
model.bbox_head.update(type="CropSSDHead", in_channels=widths)
model.bbox_head.anchor_generator = dict(type="KMeansAnchorGenerator", strides=(8, 16, 32, 64))
# An object of about one cell rarely reaches the original `pos_iou_thr` of 0.5 with any anchor.
model.train_cfg.assigner.update(pos_iou_thr=0.35, neg_iou_thr=0.35, ignore_iof_thr=0.5)
model.test_cfg.update(score_thr=0.01, nms=dict(iou_threshold=0.3), max_per_img=100)
