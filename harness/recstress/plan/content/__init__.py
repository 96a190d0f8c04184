"""What a request carries beside its ids: a history, candidates, and the values of columns."""
