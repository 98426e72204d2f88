from nextclick_models.training.workers import WorkerGroup as Team

__all__ = ["Team"]
