"""Readers for the files that users bring: ORP logs, event logs, predictions and counts."""
