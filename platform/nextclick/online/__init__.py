"""Learning from live events: the event log, the update step, and the learner that commits it."""
