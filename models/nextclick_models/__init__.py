"""The mathematics of nextclick, on integer ids: no Ray, no files, no HTTP."""
