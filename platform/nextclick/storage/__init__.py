"""Files on a disk or in S3-compatible storage: whole writes, locks, and folders that one run holds."""
