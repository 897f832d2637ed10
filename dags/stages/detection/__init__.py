"""A network, what it sees in a photo, and how well."""
