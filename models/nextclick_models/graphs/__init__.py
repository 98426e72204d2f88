"""Sessions -> batched graphs, in vectorised NumPy. Importing these does not import PyTorch."""
