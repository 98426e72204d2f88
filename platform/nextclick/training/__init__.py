"""One loop that knows nothing of Ray, and the Ray Train wrapper round it."""
