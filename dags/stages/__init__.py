"""One module a stage. Each owns its key, its blocks, its task and its summary."""
