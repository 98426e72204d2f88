"""One reader for each kind of file. Each yields the same `Rows`, and gives no cell a meaning."""
