"""Files and tables as they come -> clean events -> sessions. No Ray."""
