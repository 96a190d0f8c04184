"""What watches a run while it lasts."""
