_base_ = ["../_base_/recipe_crops.py"]

from mmengine.hub import get_config

model = get_config("mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py").model
model.data_preprocessor = dict(type="FramePreprocessor", input_size=None)
model.backbone.init_cfg = None
model.backbone.norm_cfg = model.neck.norm_cfg = model.bbox_head.norm_cfg = dict(type="BN")
# Attention and larger pooling kernels would cover a whole crop, and behave differently on a frame.
model.backbone.update(channel_attention=False, spp_kernel_sizes=(1, 3, 3))
model.test_cfg.update(nms_pre=1000, score_thr=0.01, nms=dict(iou_threshold=0.3), max_per_img=100)
optim_wrapper = dict(type="Bfloat16OptimWrapper")
