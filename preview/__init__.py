"""The server and its pages. They show a run folder, and compute no map."""
