_base_ = ["../../configs/_base_/recipe_crops.py"]

custom_imports = dict(imports=["dtd_yolo.training", "benchmarks.yolo26n"])
model = dict(
    type="UltralyticsDetector",
    data_preprocessor=dict(type="FramePreprocessor", input_size=None),
    network="yolo26n.yaml",
    num_classes=None,
    test_cfg=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.3), max_per_img=100),
)
optim_wrapper = dict(type="Bfloat16OptimWrapper")
