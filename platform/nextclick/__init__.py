"""Session-based recommendation on Ray."""
