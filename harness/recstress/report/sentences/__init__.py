"""Findings and verdicts, in plain sentences that are drawn from the figures."""
