"""Files and folders, before it is known what they hold."""
