"""A trained-on image is never scored as held out, and a run does not resume on other data."""

import shutil
from dataclasses import replace

import pytest

from dtd_yolo.cli.main import main
from dtd_yolo.data.digests import TrainedImages, compute_sample_digests
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.data.synthetic import write_synthetic_dataset
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH
from tests.engine.tiny_runs import TINY_DATA, build_tiny_arguments
from tests.helpers import (
    build_train_arguments,
    make_random_image,
    make_sample,
    write_file,
)


def copy_sample(source, stem, target, new_stem):
    for directory, suffix in (("images", ".jpg"), ("labels", ".txt")):
        old, new = (
            root / directory / name.partition("_")[0] / (name + suffix)
            for root, name in ((source, stem), (target, new_stem))
        )
        shutil.copy(old, new)


@pytest.fixture
def leaky_data(synthetic_dataset, tmp_path):
    """A set whose val and test each have 3 images and a training image of `synthetic_dataset`."""
    write_synthetic_dataset(root := tmp_path / "other", 20, size=(224, 160), seed=1)
    copy_sample(synthetic_dataset, "train_00000", root, "test_copy")
    copy_sample(synthetic_dataset, "train_00001", root, "val_copy")
    return root


@pytest.fixture(scope="module")
def exported_models(trained_checkpoint, build_shared_directory):
    def export_models(directory):
        for name in ("model.pth", "model.onnx"):
            assert main(["export", str(trained_checkpoint), "--out", str(directory / name)]) == 0

    return build_shared_directory("exports_with_record", export_models)


@pytest.mark.parametrize("suffix", [".pth", ".onnx"])
@pytest.mark.parametrize(
    ("split", "expected"), [("test", (3, 1)), ("val", (3, 1)), ("all", (22, 2))]
)
def test_test_command_copied_training_image_is_counted_and_not_held_out(
    suffix, split, expected, exported_models, leaky_data, dtd
):
    arguments = "--data", leaky_data, "--split", split, "--json"
    (report,) = dtd("test", exported_models / f"model{suffix}", *arguments).records
    assert (report["images"], report["trained_on_images"]) == expected


def test_fine_tune_parent_images_stay_excluded(trained_checkpoint, leaky_data, tmp_path, dtd):
    arguments = build_train_arguments("dtd-fast", leaky_data, tmp_path / "run")
    assert "1 of 4 images" in dtd(*arguments, "--fine-tune", trained_checkpoint).err
    (report,) = dtd("test", tmp_path / "run/best.pth", "--json").records
    assert (report["images"], report["trained_on_checked"]) == (3, True)


@pytest.mark.parametrize(("val_frames", "expected_frames"), [([], [0, 1, 2]), ([2], [0])])
def test_trained_images_video_counts_whole_unless_divided(val_frames, expected_frames, tmp_path):
    video, renamed = (write_file(tmp_path / name, "video bytes") for name in ("a.mp4", "b.mp4"))
    frames = [make_sample([], clip=video, frame=index) for index in range(3)]
    data = AnnotatedDataset((), {"train": frames[:1], "val": [frames[i] for i in val_frames]})
    digests = compute_sample_digests([*data.splits["train"], *data.splits["val"]])
    trained = TrainedImages.from_metadata(TrainedImages.from_data(data, digests).to_metadata())
    matches = trained.find_samples(replace(frame, clip=renamed) for frame in frames)
    assert [sample.frame for sample in matches] == expected_frames


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (
            "images/train/new.jpg",
            make_random_image(0),
            "1 added, such as other/images/train/new.jpg",
        ),
        ("images/train/train_00002.jpg", make_random_image(1, (224, 160)), "1 with other pixels"),
        ("labels/train/train_00002.txt", "0 0.5 0.5 0.2 0.2", "1 with other labels"),
    ],
    ids=["added", "pixels", "labels"],
)
def test_resume_changed_data_is_refused(path, content, expected, leaky_data, dtd):
    assert dtd(*build_tiny_arguments("run", data=leaky_data)).status == 0
    write_file(leaky_data / path, content)
    outcome = dtd(*build_tiny_arguments("run", "--resume", data=leaky_data))
    assert outcome.status == 1
    assert expected in outcome.err


def test_test_command_checkpoint_without_digests_gives_a_notice(checkpoint, dtd):
    outcome = dtd("test", checkpoint, "--data", TINY_DATA, "--json")
    assert outcome.records[0]["trained_on_checked"] is False
    assert "cannot be checked" in outcome.err


@pytest.mark.parametrize("name", ["shipped", DEFAULT_CHECKPOINT_PATH], ids=["onnx", "pth"])
def test_test_command_background_set_reports_false_positives(name, tmp_path, dtd):
    for index, split in enumerate(("train", "test", "test")):
        write_file(tmp_path / f"images/{split}/{index}.jpg", make_random_image(index))
    (report,) = dtd("test", name, "--data", tmp_path, "--json", "--show-dir", "shown").records
    assert report["background_images"] == 2
    assert "false_positives" in report


def test_train_cache_smaller_than_data_names_unused_images(synthetic_dataset, dtd):
    option = "train_dataloader.dataset.cache_gb=0.001"
    outcome = dtd(*build_tiny_arguments("run", option, data=synthetic_dataset))
    assert "of the 56 training images, such as" in outcome.err
