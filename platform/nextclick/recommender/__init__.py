"""Trained models without Ray: the vocabulary, the scoring path and versioned model folders."""
