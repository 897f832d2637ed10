"""How far the labels lie from the imagery."""
