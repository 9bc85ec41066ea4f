"""The mapping from the class names in label files to class ids."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dtd_yolo.data.annotations import ParsedAnnotations
from dtd_yolo.data.structures import normalize_class_name
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

MAX_CLASSES = 2000
# LabelMe reserves these names; neither is a class.
IGNORE_REGION_NAME = "__ignore__"
BACKGROUND_REGION_NAME = "_background_"


class ClassMapping:
    """The classes of several directories, merged by normalized name, after renaming and ignoring.

    Attributes:
        names: the name of each class id.
        ids: the class id of each name as written in the label files, without ignored classes.
    """

    def __init__(
        self,
        directories: Sequence[ParsedAnnotations],
        rename: Iterable[Sequence[str]],
        ignore: Iterable[str],
        log: ValidationLog,
    ) -> None:
        raw_names = _collect_class_names(directories)
        new_names = {normalize_class_name(old): new for old, new in rename}
        ignored_keys = set(map(normalize_class_name, ignore))
        _check_classes_exist(raw_names, new_names, ignored_keys)
        ignored_keys |= {IGNORE_REGION_NAME, BACKGROUND_REGION_NAME}

        spellings_by_key: dict[str, set[str]] = defaultdict(set)
        key_by_raw_name = {}
        for raw_name in raw_names:
            raw_key = normalize_class_name(raw_name)
            name = unicodedata.normalize("NFC", new_names.get(raw_key, raw_name))
            key = normalize_class_name(name)
            if raw_key not in ignored_keys and key not in ignored_keys:
                key_by_raw_name[raw_name] = key
                spellings_by_key[key].add(name)
        if len(spellings_by_key) > MAX_CLASSES:
            raise UserError(
                f"the data has {len(spellings_by_key):,} classes; the limit is {MAX_CLASSES:,}"
            )

        names = []
        for key, spellings in spellings_by_key.items():
            if len(spellings) > 1:
                log.add("spellings merged into one class", ", ".join(map(repr, sorted(spellings))))
                names.append(key)
            else:
                (spelling,) = spellings
                names.append(" ".join(spelling.split()))
        id_by_key = {key: class_id for class_id, key in enumerate(spellings_by_key)}
        self.names = tuple(names)
        self.ids = {raw_name: id_by_key[key] for raw_name, key in key_by_raw_name.items()}


def _collect_class_names(directories: Sequence[ParsedAnnotations]) -> list[str]:
    """Return each directory's declared classes in order, then its objects' classes sorted."""
    names: list[str] = []
    for directory in directories:
        used_names = {
            obj.class_name for annotation in directory.annotations for obj in annotation.objects
        }
        names += directory.classes
        names += sorted(used_names, key=lambda name: (normalize_class_name(name), name))
    return names


def _check_classes_exist(
    raw_names: list[str], new_names: dict[str, str], ignored_keys: set[str]
) -> None:
    data_keys = dict.fromkeys(map(normalize_class_name, raw_names))
    valid_keys = {*data_keys, *map(normalize_class_name, new_names.values())}
    if unknown_keys := {*new_names, *ignored_keys} - valid_keys:
        raise UserError(
            f"no class is called {min(unknown_keys)!r}; the data has {', '.join(data_keys)}"
        )
