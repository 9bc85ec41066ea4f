import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dtd_yolo.inference.backends import BACKENDS
from dtd_yolo.utils.resources import DEFAULT_MODEL_PATH


@pytest.mark.parametrize("name", BACKENDS)
def test_backend_first_inference_overlaps_no_other(name, monkeypatch):
    backend = BACKENDS[name](DEFAULT_MODEL_PATH, 1)
    calls = []
    infer = backend._infer

    def record_inference(frame):
        calls.append("start")
        time.sleep(0.05)
        outputs = infer(frame)
        calls.append("end")
        return outputs

    monkeypatch.setattr(backend, "_infer", record_inference)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(backend, np.zeros((4, 32, 32, 3), np.uint8), timeout=60))
    assert calls[:2] == ["start", "end"]


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


PRINT_THREAD_CPUS = """
import os, sys
os.sched_setaffinity(0, {int(sys.argv[2])})
import numpy as np
from dtd_yolo import Detector
detector = Detector(backend=sys.argv[1])
detector(np.zeros((256, 256, 3), np.uint8))
thread_ids = map(int, os.listdir("/proc/self/task"))
print(*{cpu for thread_id in thread_ids for cpu in os.sched_getaffinity(thread_id)})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity and /proc")
@pytest.mark.parametrize("name", BACKENDS)
def test_backend_threads_stay_inside_the_affinity_mask(name):
    cpu = str(min(os.sched_getaffinity(0)))
    assert run_python(PRINT_THREAD_CPUS, name, cpu).split() == [cpu]


DETECT_WITHOUT_OPENVINO = """
import sys
sys.modules["openvino"] = None
import numpy as np
from dtd_yolo import Detector
print(len(Detector()(np.zeros((64, 64, 3), np.uint8))), "onnxruntime" in sys.modules)
"""


def test_detector_without_openvino_uses_onnxruntime():
    assert run_python(DETECT_WITHOUT_OPENVINO) == "0 True\n"
