"""What a model hands to the training loop, and the trainer that the neural session models share."""
