"""Evaluation of detections and alarms against ground truth. This package does not import torch."""
