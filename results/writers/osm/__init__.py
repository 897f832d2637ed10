"""Files for people who edit OpenStreetMap."""
