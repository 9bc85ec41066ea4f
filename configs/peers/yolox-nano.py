_base_ = ["../_base_/recipe_crops.py"]

from mmengine.hub import get_config

# A config cannot inherit two recipes, so this takes the network alone.
model = get_config("mmdet::yolox/yolox_nano_8xb8-300e_coco.py").model
# MMDetection's preprocessor would enlarge every crop to 320 pixels or more.
model.data_preprocessor = dict(type="FramePreprocessor", input_size=None)
# Larger pooling kernels would cover a whole crop, and so behave differently on a frame.
model.backbone.spp_kernal_sizes = (1, 3, 3)
model.test_cfg.nms.iou_threshold = 0.3
