"""The stages that come before the rounds."""
