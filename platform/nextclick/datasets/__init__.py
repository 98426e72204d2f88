"""Clean events -> sessions, split by time, as Parquet shards; shards -> training batches."""
