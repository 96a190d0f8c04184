"""Locust's master and workers, and what they and the supervisor say to each other."""
