"""Run an exported model on frames and files, without importing torch."""
