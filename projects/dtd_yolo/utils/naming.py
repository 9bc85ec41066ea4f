"""Make names unique by numbering them."""

from collections.abc import Callable, Iterator
from itertools import chain, count


def iter_name_suffixes(template: str = "-{}") -> Iterator[str]:
    """Return an endless iterator of the empty suffix, then `template` formatted with 2, 3, ..."""
    return chain([""], map(template.format, count(2)))


def make_unique_name(name: str, is_used: Callable[[str], bool], template: str = "-{}") -> str:
    """Return `name` with the first suffix for which `is_used` is false.

    >>> make_unique_name("gate", {"gate", "gate (2)"}.__contains__, " ({})")
    'gate (3)'
    """
    candidates = (name + suffix for suffix in iter_name_suffixes(template))
    return next(candidate for candidate in candidates if not is_used(candidate))
