"""Plot or time a training log, with MMDetection's script of this name."""

import sys

from dtd_yolo.cli.analysis_tools import run_analysis_tool

if __name__ == "__main__":
    sys.exit(run_analysis_tool("analyze_logs"))
