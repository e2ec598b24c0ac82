"""What reads without error, but would probably give a wrong result."""
