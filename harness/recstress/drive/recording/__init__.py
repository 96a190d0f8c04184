"""From finished messages to records, with their reasons, flags and masked samples."""
