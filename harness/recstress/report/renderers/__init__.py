"""A renderer for each format in which a document can be shown."""
