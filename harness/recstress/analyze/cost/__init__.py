"""What failures and bad lists cost: in hits, which are measured, and in clicks, which are simulated."""
