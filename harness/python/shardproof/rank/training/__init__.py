"""A small but real training job, whose state the subject saves and loads (docs/training.md)."""
