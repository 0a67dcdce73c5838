"""A scenario's training job, on torch.optim. See docs/training.md."""
