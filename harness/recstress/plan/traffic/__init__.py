"""The sources of traffic, which say what is sent and in which order."""
