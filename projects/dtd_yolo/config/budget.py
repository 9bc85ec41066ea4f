"""A limit on iterations or time, in place of a config's epochs and schedule."""

from dataclasses import dataclass

from mmengine.config import Config


@dataclass(frozen=True)
class Budget:
    """`limit` in the `unit` `steps`, `minutes` (wall-clock) or `core_minutes` (CPU time)."""

    unit: str
    limit: float


def apply_budget(cfg: Config, budget: Budget) -> None:
    cfg.train_cfg = {"type": "BudgetTrainLoop", "unit": budget.unit, "limit": budget.limit}
    cfg.param_scheduler = [{"type": "BudgetCosineLR"}]
    if budget.unit == "core_minutes":  # The process's CPU time excludes that of its workers.
        cfg.train_dataloader.update(num_workers=0, persistent_workers=False)
