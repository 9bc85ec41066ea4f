import pytest

from dtd_yolo.utils.fileio import UniquePathAllocator, replace_atomically
from tests.helpers import write_file


def test_replace_atomically_failed_write_leaves_only_the_old_file(tmp_path):
    target = write_file(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match="full"), replace_atomically(target) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("full")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_allocate_path_existing_or_allocated_stem_is_numbered(tmp_path):
    write_file(tmp_path / "a.jpg", "existing")
    allocator = UniquePathAllocator()
    requested_names = ["a.jpg", "a-2.jpg", "a.png", "b.jpg", "B.png"]
    names = [allocator.allocate_path(tmp_path / name).name for name in requested_names]
    assert names == ["a-2.jpg", "a-2-2.jpg", "a-3.png", "b.jpg", "B-2.png"]
