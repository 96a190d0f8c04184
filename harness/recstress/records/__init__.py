"""The run folder: all that passes from driving to analysis."""
