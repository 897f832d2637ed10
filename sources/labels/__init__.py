"""Labels: fetching them, reading them and cutting them into blocks."""
