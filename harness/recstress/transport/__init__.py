"""Connections, and the requests that each carries. Nothing here knows what a request says."""
