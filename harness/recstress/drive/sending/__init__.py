"""The send loop: each message goes at its due time, on the route that its faults give it."""
