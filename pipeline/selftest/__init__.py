"""The self-test: faults that are planted in the labels before training, and looked for after."""
