"""Training: one loop for readers and generators."""
