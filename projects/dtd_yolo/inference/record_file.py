"""Append records to a text file that is valid after every append."""

import os
from pathlib import Path


class RecordFile:
    """Write records unbuffered, so that a killed process or a full disk loses no earlier one.

    Args:
        header: the text before the first record.
        separator: the text between records.
        footer: the text after the last record, which every append moves.
    """

    def __init__(self, path: Path, header: str = "", separator: str = "", footer: str = "") -> None:
        self._path = path
        self._separator = separator
        self._footer = footer.encode()
        self._file = path.open("r+b", buffering=0)
        self._footer_offset = 0
        self.record_count = 0
        self._insert_before_footer(header)

    def append(self, record: str) -> None:
        """Write all of `record`, or raise `OSError` and leave the file as it was."""
        self._insert_before_footer(self._separator + record if self.record_count else record)
        self.record_count += 1

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())

    def _insert_before_footer(self, text: str) -> None:
        content = text.encode(errors="surrogateescape")
        try:
            self._write_at_footer(content + self._footer)
        except OSError as error:
            self._file.truncate(self._footer_offset)
            if self._footer_offset:
                self._write_at_footer(self._footer)
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        self._footer_offset += len(content)

    def _write_at_footer(self, content: bytes) -> None:
        self._file.seek(self._footer_offset)
        while content:
            written_bytes = self._file.write(content)
            content = content[written_bytes:]
