"""The charts that documents share."""
