"""The CycleGAN family."""
