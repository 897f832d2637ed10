"""Vector tiles of the labels and the reviewed map."""
