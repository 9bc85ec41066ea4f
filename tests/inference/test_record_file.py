import json
from contextlib import closing
from pathlib import Path

from dtd_yolo.inference.record_file import RecordFile
from tests.helpers import write_file


def test_record_file_after_every_append_is_valid_json():
    path = write_file(Path("list.json"), "")
    with closing(RecordFile(path, header="[", separator=",", footer="]")) as file:
        for record_count in range(3):
            assert json.loads(path.read_text()) == list(range(record_count))
            file.append(str(record_count))
