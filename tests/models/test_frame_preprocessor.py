import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData

from dtd_yolo.models import FramePreprocessor


def preprocess_frame(training, frame=None, **metainfo):
    """Preprocess a 256×128 frame with one box and one ignored region, for an input of 128×64."""
    sample = DetDataSample(
        metainfo=metainfo,
        gt_instances=InstanceData(bboxes=HorizontalBoxes([[20.0, 40, 60, 80]])),
        ignored_instances=InstanceData(bboxes=torch.tensor([[0.0, 0, 10, 10]])),
    )
    frame = torch.zeros(3, 128, 256, dtype=torch.uint8) if frame is None else frame
    batch = FramePreprocessor((128, 64))({"inputs": [frame], "data_samples": [sample]}, training)
    return batch["inputs"], batch["data_samples"][0]


def test_frame_preprocessor_training_applies_input_size_to_frame_and_boxes():
    inputs, sample = preprocess_frame(training=True)
    assert inputs.shape == (1, 3, 64, 128)
    assert sample.gt_instances.bboxes.tolist() == [[10, 20, 30, 40]]
    assert sample.ignored_instances.bboxes.tolist() == [[0, 0, 5, 5]]


def test_frame_preprocessor_testing_keeps_boxes_and_records_scale():
    inputs, sample = preprocess_frame(training=False, scale_factor=(3, 3))
    assert inputs.shape == (1, 3, 64, 128)
    assert sample.gt_instances.bboxes.tolist() == [[20, 40, 60, 80]]
    assert sample.scale_factor == (1.5, 1.5)


def test_frame_preprocessor_crop_of_resized_frame_keeps_its_size():
    inputs, sample = preprocess_frame(training=True, is_resized=True)
    assert inputs.shape == (1, 3, 128, 256)
    assert sample.gt_instances.bboxes.tolist() == [[20, 40, 60, 80]]


def test_frame_preprocessor_float_frame_is_clamped():
    frame = torch.tensor([-20.0, 255, 300]).view(3, 1, 1).repeat(1, 64, 128)
    inputs, _ = preprocess_frame(training=True, frame=frame)
    assert inputs[0, :, 0, 0].tolist() == [0, 1, 1]
