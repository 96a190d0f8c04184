"""The targets and services that a run starts."""
