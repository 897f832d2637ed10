"""The demo, and the town that is generated for it."""
