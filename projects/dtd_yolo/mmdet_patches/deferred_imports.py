"""Deferring a slow import that MMDetection makes at start-up and rarely uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


@contextmanager
def defer_import(module_name: str) -> Iterator[None]:
    """Within the block, `import module_name` binds a proxy that imports it on first use."""
    if module_name in sys.modules or find_spec(module_name) is None:
        yield
        return

    def get_attribute(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(module_name), name)

    proxy = ModuleType(module_name)
    vars(proxy)["__getattr__"] = get_attribute
    sys.modules[module_name] = proxy
    try:
        yield
    finally:
        del sys.modules[module_name]
