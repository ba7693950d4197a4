"""Putting records in order, for `unique`."""
