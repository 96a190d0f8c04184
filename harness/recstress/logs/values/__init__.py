"""What one cell of a table means: an id, a count, a time or a kind of event."""
