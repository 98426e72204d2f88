"""Getting hold of Ray: a cluster that exists, or a private one on this machine."""
