"""It is here, and not in installed metadata, since a job runs from a clone."""

__version__ = "0.1.0.dev0"
