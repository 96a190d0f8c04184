"""Recorded requests: reading them, matching them to calls, and keeping back what must not be sent."""
