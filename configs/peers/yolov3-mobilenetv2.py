_base_ = ["../_base_/recipe_crops.py"]

from mmengine.hub import get_config

model = get_config("mmdet::yolo/yolov3_mobilenetv2_8xb24-ms-416-300e_coco.py").model
model.data_preprocessor = dict(type="FramePreprocessor", input_size=None)
model.backbone.init_cfg = None
model.bbox_head.anchor_generator = dict(type="KMeansAnchorGenerator", strides=(32, 16, 8))
# This head selects `nms_pre` candidates by class score alone, which is uninformative for one class.
model.test_cfg.update(conf_thr=0.01, score_thr=0.01, nms_pre=30000, nms=dict(iou_threshold=0.3))
find_unused_parameters = True
