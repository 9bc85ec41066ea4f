"""Optimizers and optimizer wrappers."""
