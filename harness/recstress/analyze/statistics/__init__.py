"""Intervals, tallies and percentiles. Nothing here knows what is being measured."""
