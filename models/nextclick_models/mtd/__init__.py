"""MTD: Huang et al., "Graph-Enhanced Multi-Task Learning of Multi-Level Transition Dynamics"."""
