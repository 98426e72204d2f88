"""Reading a shop's product feed into an item table."""
