"""Annotation formats, validation, splits and anchors. This package does not import torch."""
