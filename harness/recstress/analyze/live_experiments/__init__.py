"""The counts of an A/B test that ran on real users."""
