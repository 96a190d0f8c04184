"""JSON over HTTP, as a scenario describes it."""
