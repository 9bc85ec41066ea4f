"""Adapters that run MMDetection's analysis scripts on our configs, datasets and logs."""
