# The paper's Table 4, on a random 75/25 split of images.
_base_ = ["drone-vs-bird_960x540.py"]

data_options = dict(split_by="paper-75-25")
