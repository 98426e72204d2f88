"""The item table that datasets, models, the server and batch scoring share."""
