"""Which stage reads which: the three graphs, and the rounds that they build."""
