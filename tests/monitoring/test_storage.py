from functools import partial
from pathlib import Path

from dtd_yolo.monitoring.storage import RecordingStorage
from tests.helpers import write_file

DIRECTORY = Path("alarms")


def create_storage():
    """Return a storage with capacity for two of the clips of `save_clip`."""
    return RecordingStorage(DIRECTORY, max_bytes=250)


def save_clip(storage, track_number, title="gate"):
    path = storage.allocate_paths(title, track_number)["clip"]
    storage.save_file(path, partial(write_file, content=bytes(100)))
    return path


def test_storage_over_limit_deletes_only_oldest_alarm_files():
    unrelated_path = write_file(DIRECTORY / "notes.clip.mp4", bytes(500))
    paths = [save_clip(create_storage(), track_number) for track_number in range(5)]
    assert set(DIRECTORY.iterdir()) == {unrelated_path, *paths[-2:]}


def test_storage_moved_file_does_not_count_toward_limit():
    storage = create_storage()
    first_path = save_clip(storage, 1)
    save_clip(storage, 2).rename("moved.mp4")
    last_path = save_clip(storage, 3)
    assert set(DIRECTORY.iterdir()) == {first_path, last_path}


def test_storage_title_with_path_separators_stays_in_directory():
    assert save_clip(create_storage(), 1, "../gate") == DIRECTORY / "gate_track1.clip.mp4"


def test_storage_existing_clip_numbers_every_new_path():
    storage = create_storage()
    save_clip(storage, 1)
    assert storage.allocate_paths("gate", 1)["snapshot"].name == "gate_track1-2.snapshot.jpg"
