"""From an item to its fingerprint."""
