"""A file as a table with named fields, whatever its format."""
