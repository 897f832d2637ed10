"""The training loop, its minibatches and its checkpoints."""
