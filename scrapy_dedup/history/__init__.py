"""From a fingerprint to its status: the stores."""
