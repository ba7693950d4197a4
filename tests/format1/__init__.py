"""What format 1 wrote. These fixtures never change: a failure here means a broken history."""
