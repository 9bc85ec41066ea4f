#!/bin/sh
# Install the last commit in a new environment outside the checkout, and run a smoke test.
#
#   check_release.sh wheel|git [ENVIRONMENT]
#
# PYTHON selects the interpreter. The training extra is several GB, so its dependencies can be
# imported from an existing ENVIRONMENT; the package under test is still the newly installed one.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
shared_site_packages=${2:+$("$2/bin/python" -c 'import site; print(site.getsitepackages()[0])')}
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
"${PYTHON:-python3}" -m venv env
PATH="$temporary_directory/env/bin:$PATH"
export DTD_CACHE="$temporary_directory/cache" PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

source="git+file://$checkout"
if [ "$1" = wheel ]; then
    pip wheel --no-deps "$source"
    source="file://$(ls "$temporary_directory"/*.whl)"
fi

pip install --no-compile "dtd-yolo @ $source"
python - <<'END'
import importlib.util
import sys
from pathlib import Path

import cv2
import numpy as np

from dtd_yolo.cli.main import main
from dtd_yolo.data.synthetic import draw_scene
from dtd_yolo.utils.resources import find_config

assert find_config("dtd-fast").is_relative_to(sys.prefix)
assert not importlib.util.find_spec("torch")
cv2.imwrite("sky.jpg", draw_scene(640, 480, np.random.default_rng(1))[0])
assert main(["detect", "sky.jpg", "--out", "output"]) == 0
assert '"label"' in Path("output/detections.jsonl").read_text()
assert "libGL" not in Path("/proc/self/maps").read_text()
END

if [ -n "$shared_site_packages" ]; then
    echo "$shared_site_packages" > "$(python -c 'import site; print(site.getsitepackages()[0])')/shared.pth"
else
    pip install --no-compile "dtd-yolo[train] @ $source"
fi
dtd data synth --images 20 --out data
dtd data check data --out report.html
dtd config custom.py --base dtd-yolov4-tiny
for config in dtd-fast custom.py; do
    dtd train "$config" --data data --steps 2 --cfg-options default_hooks.mining=None
done
dtd test work_dirs/custom/best.pth
echo "The $1 install works on $(python --version)."
