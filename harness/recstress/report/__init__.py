"""Laying figures out. Each format renders the same `Document`, so that all formats show the same figures."""
