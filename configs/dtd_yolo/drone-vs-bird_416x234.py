# The paper's Table 3: its network and recipe, on a random 70/30 split of frames.
from mmengine import Config

_base_ = ["../_base_/recipe_paper.py"]

# A config cannot inherit two recipes, so this takes the network alone.
model = Config.fromfile("{{ fileDirname }}/dtd-yolov4-tiny.py").model.to_dict()
model["data_preprocessor"]["input_size"] = (416, 234)
data_options = dict(split_by="paper-70-30")
del Config
