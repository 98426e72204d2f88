"""Thin commands over the Python API. Heavy imports stay inside the commands, so that help is quick."""
