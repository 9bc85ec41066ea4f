"""Read network streams and local cameras."""
