"""The items that exist during a run: simulated news, or the user's own."""
