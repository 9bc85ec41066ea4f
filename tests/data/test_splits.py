import cv2
import numpy as np
import pytest

from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.summary import format_summary_lines
from tests.data import writers
from tests.data.writers import SMALL_SET, describe_dataset, format_voc_file, iter_images
from tests.helpers import make_random_image, write_file


def write_labeled_image(directory, stem, image):
    write_file(directory / f"{stem}.jpg", image)
    write_file(directory / f"{stem}.txt", "0 .5 .5 .2 .2")


def write_distinct_images(directory, seeds):
    for seed in seeds:
        write_labeled_image(directory, f"i{seed}", make_random_image(seed))


def get_stems(dataset):
    return {
        split: [sample.path.stem for sample in samples] for split, samples in dataset.splits.items()
    }


def get_split_sizes(dataset):
    return {split: len(samples) for split, samples in dataset.splits.items()}


@pytest.fixture(scope="module")
def unsplit_root(tmp_path_factory):
    """Write 20 scenes, each with a near-duplicate and a differently augmented Roboflow copy."""
    root = tmp_path_factory.mktemp("unsplit")
    for scene in range(20):
        image = make_random_image(scene)
        write_labeled_image(root, f"s{scene}_jpg.rf.aa11", image)
        write_labeled_image(root, f"s{scene}_jpg.rf.bb22", cv2.flip(image, 0))
        write_labeled_image(root, f"s{scene}_resized", cv2.add(cv2.resize(image, (144, 96)), 4))
    return root


def test_assign_splits_no_given_splits_keeps_scenes_together(unsplit_root):
    dataset = load_data(unsplit_root)
    scene_counts = [
        len({stem.split("_")[0] for stem in stems}) for stems in get_stems(dataset).values()
    ]
    assert get_split_sizes(dataset) == {"train": 48, "val": 6, "test": 6}
    assert scene_counts == [16, 2, 2]
    assert not dataset.leaks


def test_assign_splits_default_seed_gives_reference_split(unsplit_root):
    stems = get_stems(load_data(unsplit_root))
    assert {stem.split("_")[0] for stem in stems["val"]} == {"s2", "s13"}
    assert {stem.split("_")[0] for stem in stems["test"]} == {"s11", "s18"}


def test_assign_splits_other_seed_gives_other_split(unsplit_root):
    reseeded_dataset = load_data(unsplit_root, DataOptions(split_seed=1))
    assert get_stems(reseeded_dataset) != get_stems(load_data(unsplit_root))


@pytest.mark.parametrize(("mode", "train_size"), [("paper-70-30", 42), ("paper-75-25", 45)])
def test_assign_splits_paper_mode_takes_val_from_train(mode, train_size, unsplit_root):
    stems = get_stems(load_data(unsplit_root, DataOptions(split_by=mode)))
    assert len(stems["train"]) == train_size
    assert len(stems["test"]) == 60 - train_size
    assert set(stems["val"]) <= set(stems["train"])
    assert set(stems["test"]).isdisjoint(stems["train"])


def test_assign_splits_missing_val_takes_it_from_train(tmp_path):
    write_distinct_images(tmp_path / "train", range(20))
    write_distinct_images(tmp_path / "test", range(20, 24))
    dataset = load_data(tmp_path)
    assert get_split_sizes(dataset) == {"train": 18, "val": 2, "test": 4}
    assert get_stems(dataset)["test"] == ["i20", "i21", "i22", "i23"]


def test_assign_splits_single_scene_creates_no_test_split(tmp_path):
    for index in range(10):
        write_labeled_image(tmp_path, f"f{index}", make_random_image(0))
    assert get_split_sizes(load_data(tmp_path)) == {"train": 9, "val": 1}


def test_assign_splits_single_scene_with_backgrounds_puts_boxes_in_val(tmp_path):
    for index in range(20):
        write_labeled_image(tmp_path, f"f{index}", make_random_image(0))
    writers.write_images(tmp_path, ["z0.jpg", "z1.jpg", "z2.jpg"])
    assert [len(sample.boxes) for sample in load_data(tmp_path).get_split("val")] == [1, 1]


def test_assign_splits_added_images_move_no_training_image_to_test(tmp_path):
    write_distinct_images(tmp_path, range(100))
    train_stems = set(get_stems(load_data(tmp_path))["train"])
    write_distinct_images(tmp_path, range(100, 130))
    assert train_stems.isdisjoint(get_stems(load_data(tmp_path))["test"])


def test_find_leaks_duplicate_in_two_given_splits_is_reported(tmp_path):
    for index in range(4):
        write_labeled_image(tmp_path / "train", f"t{index}", make_random_image(index))
        write_labeled_image(tmp_path / "test", f"e{index}", make_random_image(3 + index))
    write_labeled_image(tmp_path / "val", "v", make_random_image(50))
    dataset = load_data(tmp_path)
    ((test_sample, train_sample),) = dataset.leaks["test"]
    assert test_sample.path.stem == "e0"
    assert train_sample.path.stem == "t3"
    assert "1 of 4 test images (25%)" in format_summary_lines(dataset)[-1]


def test_compute_scene_ids_different_clear_skies_are_separate_scenes(tmp_path):
    for index in range(8):
        sky = np.linspace(140, 170 + 10 * index, 64).astype(np.uint8)[:, None].repeat(96, 1)
        write_labeled_image(tmp_path, f"sky{index}", sky)
    assert len({sample.scene for sample in load_data(tmp_path).get_split("all")}) == 8


@pytest.mark.parametrize(
    ("image_directory", "label_directory", "list_name"),
    [
        ("images", "labels/{split}", None),
        ("drone_{split}", "drone_{split}", None),
        ("{split}_img", "{split}_xml", None),
        ("obj_train_data", "obj_train_data", "{split}.txt"),
        ("test_flight", "test_flight", "{split}_list.txt"),
    ],
)
def test_apply_given_splits_directory_or_list_names_give_splits(
    image_directory, label_directory, list_name, tmp_path
):
    for split, stem, objects, image in iter_images(SMALL_SET):
        write_file(tmp_path / image_directory.format(split=split) / f"{stem}.jpg", image)
        label_file = tmp_path / label_directory.format(split=split) / f"{stem}.xml"
        write_file(label_file, format_voc_file(objects))
        if list_name:
            write_file(tmp_path / list_name.format(split=split), "\n".join(SMALL_SET[split]))
    assert describe_dataset(load_data(tmp_path)) == SMALL_SET


def test_apply_given_splits_roots_named_after_splits_give_splits(tmp_path):
    writers.write_dut_anti_uav(tmp_path, SMALL_SET)
    dataset = load_data([tmp_path / "train", tmp_path / "test"])
    assert describe_dataset(dataset)["test"] == SMALL_SET["test"]


def test_apply_split_lists_trainval_without_train_gives_remainder_to_train(tmp_path):
    writers.write_tib_net(tmp_path, SMALL_SET)
    for split in SMALL_SET:
        (tmp_path / f"{split}.txt").unlink()
    list_directory = tmp_path / "ImageSets/Main"
    write_file(list_directory / "trainval.txt", "a\nJPEGImages/b.jpg Annotations/b.xml\nc\nmissing")
    write_file(list_directory / "val.txt", "c")
    write_file(list_directory / "test.txt", "C:\\set\\JPEGImages\\d.jpg")
    dataset = load_data(tmp_path)
    assert get_stems(dataset) == {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    assert writers.count_repairs(dataset) == {
        "image in none of the given splits, left out": 1,
        "name in a split list with no image or video": 1,
    }
