"""A log as events in time order."""
