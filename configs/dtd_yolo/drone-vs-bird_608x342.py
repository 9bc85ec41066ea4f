_base_ = ["drone-vs-bird_416x234.py"]

model = dict(data_preprocessor=dict(input_size=(608, 342)))
