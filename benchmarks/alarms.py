"""The shipped model's alarms on Halmstad, and the sensitivity curve on `val`.

python -m benchmarks.alarms HALMSTAD_DIR
"""

import sys
from pathlib import Path

from benchmarks.common import read_dtd_report, save_results

CURVE_PATH = Path(__file__).parents[1] / "docs/alarm-curve.png"


def main(data_directory: str) -> None:
    CURVE_PATH.unlink(missing_ok=True)
    reports = {}
    for split, options in (("val", ["--curve", CURVE_PATH]), ("test", [])):
        reports[split] = read_dtd_report("alarms", data_directory, "--split", split, *options)
        del reports[split]["per_frame"]["by_clip"]
    save_results("alarms", reports)


if __name__ == "__main__":
    main(sys.argv[1])
