import pytest

from dtd_yolo import UserError
from dtd_yolo.data.structures import AnnotatedDataset, find_class_index, sample_evenly
from tests.helpers import make_sample


@pytest.mark.parametrize(
    ("names", "expected"), [(["kite", "uav", "bird"], 1), ([" Bird"], 0), (["kite"], None)]
)
def test_find_class_index_any_spelling_returns_first_present_name(names, expected):
    assert find_class_index(["bird", "UAV"], names) == expected


@pytest.mark.parametrize(("count", "expected"), [(3, [0, 2, 4]), (9, [0, 1, 2, 3, 4])])
def test_sample_evenly_any_count_includes_both_ends(count, expected):
    assert sample_evenly(range(5), count) == expected


def test_annotated_dataset_missing_split_raises_with_available_splits():
    dataset = AnnotatedDataset(("drone",), {"train": [make_sample([])]})
    with pytest.raises(UserError, match="no 'test' split, only train"):
        dataset.get_split("test")
