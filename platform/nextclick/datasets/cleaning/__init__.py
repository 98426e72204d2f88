"""What is left out of a raw log, or put right in it, by default. `datasets/reading.py` applies the steps."""
