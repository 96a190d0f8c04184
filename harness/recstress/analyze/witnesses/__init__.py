"""What the witnesses show: whether the load degraded the lists, in which way, how many, and at what cost."""
