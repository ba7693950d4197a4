"""The SQLite store: one file, for the processes of one machine."""
