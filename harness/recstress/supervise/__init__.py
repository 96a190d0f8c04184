"""The supervising process: starts targets and workers, and stores what they report. Never imports Locust."""
