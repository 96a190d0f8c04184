"""Asking a target outside the load: before it, after it, and for `recstress check`."""
