"""Scenario files: their settings, and how they are read and checked."""
