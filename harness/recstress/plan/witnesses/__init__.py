"""Choosing the witnesses, and placing their visits in the plan."""
