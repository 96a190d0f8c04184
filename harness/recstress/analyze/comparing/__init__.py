"""Targets and runs side by side: a release against its baseline, the levels of a study, and a trend."""
