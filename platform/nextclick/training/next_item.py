from typing import Any


def next_item_learner(model: Any, team: Any, from_scratch: bool) -> Any:
    trainer = model.trainer(team, from_scratch)
    trainer.discount = trainer.scale_to_batch
    return trainer
