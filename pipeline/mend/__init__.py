"""Moving, judging and completing the labels."""
