"""Hooks, registered by importing `dtd_yolo.training`."""
