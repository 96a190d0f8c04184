"""Laying figures out. A page is a `Document`, which each format renders, so that all formats show the same figures."""
