"""The Python API. Each function uses the Ray that is running, the one at `address`, or a private one."""
