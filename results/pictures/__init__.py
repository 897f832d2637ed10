"""Pictures of the ground: the imagery, the probabilities, and a change before and after."""
