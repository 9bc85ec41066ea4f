"""Define boxes, detections and model metadata, without importing torch."""
