"""Plot the confusion matrix of dumped predictions, with MMDetection's script of this name."""

import sys

from dtd_yolo.cli.analysis_tools import run_analysis_tool

if __name__ == "__main__":
    sys.exit(run_analysis_tool("confusion_matrix"))
