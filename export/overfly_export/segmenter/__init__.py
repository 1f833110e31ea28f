"""Training the networks that turn a camera's picture into classes."""
