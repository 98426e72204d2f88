"""Which field of a source plays which role, by its name and by what it holds."""
