_base_ = ["yolov4-tiny.py"]

model = dict(
    bbox_head=dict(
        anchor_generator=dict(_delete_=True, type="KMeansAnchorGenerator", strides=(16, 32))
    )
)
