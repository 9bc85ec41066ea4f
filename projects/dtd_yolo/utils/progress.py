"""Print progress and messages to standard error, so that standard output has only data."""

from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.progress import track

from dtd_yolo.utils.concurrency import Item, Result, map_in_threads

# Users' file and class names must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track_progress(
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Yield `items`, and show a progress bar if standard error is a terminal."""
    if not console.is_terminal:
        return items
    return track(items, description, total, console=console, transient=True)


def map_with_progress(
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterable[Result]:
    return track_progress(map_in_threads(function, items), description, len(items))
