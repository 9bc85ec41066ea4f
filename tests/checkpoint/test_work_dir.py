from pathlib import Path

import pytest

from dtd_yolo.checkpoint.work_dir import find_latest_checkpoint, get_default_work_dir
from tests.helpers import write_file


@pytest.mark.parametrize(
    ("resume", "expected"),
    [(False, "a-3"), (True, "a-2"), ("work_dirs/a/last.pth", "a"), ("other/last.pth", "a-3")],
)
def test_get_default_work_dir_used_directories_are_taken_only_to_resume(resume, expected):
    for name in ("a", "a-2"):
        write_file(Path("work_dirs", name, "last.pth"), "")
    assert get_default_work_dir("a", resume) == Path("work_dirs", expected)


def test_find_latest_checkpoint_moved_mmengine_run_is_found(tmp_path):
    write_file(tmp_path / "last_checkpoint", "/moved/away/epoch_2.pth")
    expected = write_file(tmp_path / "epoch_2.pth", "")
    assert find_latest_checkpoint(tmp_path) == expected
