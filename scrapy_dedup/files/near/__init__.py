"""Near-duplicates, for `mark`. This package needs the extra `near`: numpy and rapidfuzz."""
