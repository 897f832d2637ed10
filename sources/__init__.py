"""What users hand in: imagery, labels, areas and services."""
