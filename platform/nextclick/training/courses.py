from typing import Any


def batch_size_for(settings: Any, examples: int) -> int:
    return settings.batch_size_for(examples)
