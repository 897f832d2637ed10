"""From probabilities to footprints and centre lines."""
