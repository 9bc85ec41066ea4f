"""Provide the logger for problems that do not stop a run."""

import logging

logger = logging.getLogger("dtd_yolo")
