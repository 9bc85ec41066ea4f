"""Building registered components and checking plain config sections."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from mmengine.registry import Registry

from dtd_yolo.utils.errors import UserError


class UnregisteredTypeError(UserError):
    def __init__(self, key: str, type_name: str) -> None:
        super().__init__(
            f"{key}: the type {type_name} is not registered; check the name, or list the module"
            " that registers it in custom_imports"
        )
        self.type_name = type_name


def build_component(
    registry: Registry, cfg: Mapping[str, Any], key: str, method: str = "", **arguments: Any
) -> Any:
    """Build `cfg`, or raise a `UserError` that names its config `key`.

    Args:
        method: a method that the component must have.
        arguments: constructor arguments that the caller supplies.
    """
    if not isinstance(cfg, Mapping) or "type" not in cfg:
        raise UserError(f"{key} must be a dict with a type, not {cfg!r}")
    name = cfg["type"]
    component_class = registry.get(name) if isinstance(name, str) else name
    if component_class is None:
        raise UnregisteredTypeError(key, name)
    if method and not hasattr(component_class, method):
        raise UserError(f"{key}.type={name!r} is not supported: it has no {method} method")
    settings = {field: value for field, value in cfg.items() if field not in ("type", "_scope_")}
    try:
        inspect.signature(component_class).bind(**settings, **arguments)
    except TypeError as error:
        raise UserError(
            f"{key}: {name} {error}. To replace an inherited dict, add _delete_=True"
        ) from None
    return registry.build({**cfg, **arguments})


def check_config_keys(
    cfg: Mapping[str, Any], key: str, required: Collection[str] = (), optional: Collection[str] = ()
) -> None:
    """Raise a `UserError` if the section `cfg`, named `key`, has an unknown key or lacks one."""
    supported = [*required, *optional]
    for name in cfg:
        if name not in supported:
            raise UserError(f"{key}.{name} is not supported; the keys are {', '.join(supported)}")
    for name in required:
        if name not in cfg:
            raise UserError(f"{key}.{name} is required")
