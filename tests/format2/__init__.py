"""Format 2, frozen: no change may make these tests fail."""
