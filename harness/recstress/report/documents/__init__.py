"""A document for each command that reports."""
