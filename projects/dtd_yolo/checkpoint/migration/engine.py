"""Version 1 to 2: hooks, loops and training state."""

from typing import Any

from dtd_yolo.checkpoint.migration.renaming import rename_keys, rename_types
from dtd_yolo.utils.config_tree import iter_config_dicts

TYPE_NAMES: dict[str, str] = {
    "CheckpointKeeperHook": "AtomicCheckpointHook",
    "HealthHook": "LossCheckHook",
    "StopwatchHook": "TrainingTimerHook",
    "DeferredInfoHook": "BufferedRuntimeInfoHook",
}
HOOK_KEYS = {"health": "loss_check", "stopwatch": "training_timer"}
ARGUMENT_NAMES = {
    "FreezeNormHook": {"share": "frozen_fraction", "not_before": "min_iters"},
    "BudgetTrainLoop": {"amount": "limit"},
}
METRIC_NAME_PREFIXES = ("val/AP50", "val/centre_AP", "val/precision", "val/recall", "val/score_thr")
# These reached the metric through the message hub, and are now its arguments.
REMOVED_RUNTIME_INFO = ("tested_classes", "tested_score_thr", "min_score_thr")


def _migrate_config(config: dict[str, Any]) -> None:
    rename_types(config, TYPE_NAMES)
    rename_keys(config.get("default_hooks") or {}, HOOK_KEYS)
    for section in iter_config_dicts(config):
        type_name = str(section.get("type")).rpartition(".")[2]
        if type_name in ARGUMENT_NAMES:
            rename_keys(section, ARGUMENT_NAMES[type_name])
        if type_name == "BudgetTrainLoop" and not config.get("param_scheduler"):
            config["param_scheduler"] = [{"type": "BudgetCosineLR"}]


def _migrate_message_hub(message_hub: dict[str, Any]) -> None:
    new_names = {
        name: name.replace("val/", "val/drone/")
        for name in message_hub["log_scalars"]
        if name.startswith(METRIC_NAME_PREFIXES)
    }
    rename_keys(message_hub["log_scalars"], new_names)
    rename_keys(message_hub["resumed_keys"], new_names)
    for name in REMOVED_RUNTIME_INFO:
        message_hub["runtime_info"].pop(name, None)
        message_hub["resumed_keys"].pop(name, None)


def migrate(config: dict[str, Any], checkpoint: dict[str, Any]) -> None:
    _migrate_config(config)
    rename_keys(checkpoint["meta"], {"spent": "elapsed"})
    if "message_hub" in checkpoint:
        _migrate_message_hub(checkpoint["message_hub"])
