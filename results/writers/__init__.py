"""The finished map in the formats that people's tools read."""
