_base_ = ["tib-net_960x540.py"]

model = dict(data_preprocessor=dict(input_size=(1920, 1080)))
