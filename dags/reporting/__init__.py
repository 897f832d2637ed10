"""A job in words and numbers: its cost, its progress and its metrics."""
