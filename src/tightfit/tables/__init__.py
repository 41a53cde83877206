"""Users' data, as files or as frames, turned into one kind of table."""
