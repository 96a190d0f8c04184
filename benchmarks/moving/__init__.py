"""Recommenders that learn, cache and explore, each crossed with the ways in which lists degrade under load."""
