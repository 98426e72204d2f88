"""The default model: a fast neural encoder retrieves, and a small network reranks with counted features."""
