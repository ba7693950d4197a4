"""Feed files: `reading` and `writing` move records, and each command has a module of its own."""
