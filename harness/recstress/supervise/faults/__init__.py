"""Faults that are started and stopped during the load. Those on the wire are chosen for each message by the plan."""
