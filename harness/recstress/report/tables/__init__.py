"""The tables that documents share."""
