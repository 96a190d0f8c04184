"""Reading the files that a scenario names into the spool, once, before any load."""
