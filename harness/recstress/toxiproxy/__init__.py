"""Toxiproxy: getting the server, running it, and setting its toxics."""
