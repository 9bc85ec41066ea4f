"""Check the format version of stored files."""

from dtd_yolo.utils.errors import UserError


def check_format_version(stored_version: int, supported_version: int, path: object) -> None:
    """Raise `UserError` if a later release wrote the file at `path`."""
    if stored_version > supported_version:
        raise UserError(
            f"{path}: format version {stored_version} is newer than this dtd-yolo reads"
            f" ({supported_version}); upgrade dtd-yolo"
        )
