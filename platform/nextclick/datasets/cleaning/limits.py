"""The limits that cleaning shares with online learning."""

RELOAD_SECONDS = 10
NEW_ITEM_SESSIONS = 5  # must have had an unlisted id that only live events know
