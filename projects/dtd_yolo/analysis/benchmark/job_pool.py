"""Training a benchmark's runs in worker processes. A finished run is never repeated."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from dtd_yolo.analysis.benchmark import worker
from dtd_yolo.analysis.benchmark.entries import TrainingRun
from dtd_yolo.checkpoint.work_dir import has_checkpoint
from dtd_yolo.config.run_settings import find_difference, get_run_settings
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.utils.concurrency import get_cpu_count
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.progress import console

RUN_RECORD_FILE = ".run.json"
FINISHED_MARKER = ".finished"
FAILURE_LOG = "failure.log"
WORKER_LOG = "worker.log"


def hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _hash_training_labels(dataset: AnnotatedDataset) -> str:
    train_samples = dataset.get_split("train")
    labels = [
        (sample.path.name, sample.boxes.tobytes(), sample.class_ids.tobytes(), sample.loose)
        for sample in (*train_samples, *dataset.splits.get("val", []))
    ]
    return hash_values(dataset.classes, len(train_samples), labels)


def _check_same_run(record_path: Path, record: dict[str, Any]) -> None:
    """Refuse a work directory whose stored record differs from `record`."""
    reason: str | None = f"it has no {record_path.name}"
    if record_path.exists():
        stored_record = json.loads(record_path.read_text())
        reason = find_difference(stored_record["settings"], record["settings"])
        if not reason and stored_record["labels_hash"] != record["labels_hash"]:
            reason = "the train or val labels have changed"
    if reason:
        raise UserError(
            f"{record_path.parent} was trained with other settings or labels ({reason});"
            " delete it, or choose another --out"
        )


class TrainingJobPool:
    """Trains `num_jobs` runs at a time, each with an equal number of CPU cores."""

    def __init__(self, dataset: AnnotatedDataset, num_jobs: int) -> None:
        self._labels_hash = _hash_training_labels(dataset)
        self._num_jobs = num_jobs
        self._processes: list[subprocess.Popen] = []
        self._process_lock = threading.Lock()
        self._is_stopped = False

    def train_runs(self, runs: Sequence[TrainingRun]) -> dict[TrainingRun, BaseException]:
        """Train or resume each unfinished run, and return the errors of those that failed."""
        executor = ThreadPoolExecutor(self._num_jobs)
        try:
            futures = {run: executor.submit(self._complete_run, run) for run in runs}
            return {run: error for run, future in futures.items() if (error := future.exception())}
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            self._kill_workers()

    def _kill_workers(self) -> None:
        with self._process_lock:
            self._is_stopped = True
            for process in self._processes:
                process.kill()

    def _complete_run(self, run: TrainingRun) -> None:
        record = {"settings": get_run_settings(run.cfg), "labels_hash": self._labels_hash}
        record_text = json.dumps(record, default=str)
        record_path = run.work_dir / RUN_RECORD_FILE
        finished_marker = run.work_dir / FINISHED_MARKER
        if has_checkpoint(run.work_dir):
            _check_same_run(record_path, json.loads(record_text))
        else:
            finished_marker.unlink(missing_ok=True)
            write_atomically(record_path, record_text)
        if not (finished_marker.exists() and run.checkpoint_path.exists()):
            self._run_worker(run)
            finished_marker.touch()

    def _run_worker(self, run: TrainingRun) -> None:
        """Train `run` in a new process, and relay its progress messages."""
        log_path = run.work_dir / WORKER_LOG
        error_path = run.work_dir / worker.ERROR_FILE
        error_path.unlink(missing_ok=True)
        (run.work_dir / FAILURE_LOG).unlink(missing_ok=True)
        write_atomically(run.work_dir / worker.CONFIG_FILE, run.cfg.pretty_text)
        with log_path.open("wb") as log_file, self._start_worker(run, log_file) as process:
            for message in process.stdout or ():
                console.print(f"{run.name}: {message.strip()}")
        if process.returncode == 0:
            log_path.unlink()
            return
        log_path.replace(run.work_dir / FAILURE_LOG)
        if error_path.exists():
            raise UserError(f"training failed: {error_path.read_text('utf-8')}")
        raise UserError(f"training failed: its process exited with status {process.returncode}")

    def _start_worker(self, run: TrainingRun, log_file: IO[bytes]) -> subprocess.Popen:
        # The worker must import the same package and `custom_imports` as this process.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        if self._num_jobs > 1:
            num_cores = str(max(1, get_cpu_count() // self._num_jobs))
            environment |= {"OMP_NUM_THREADS": num_cores, "DTD_CORES": num_cores}
        with self._process_lock:
            if self._is_stopped:
                raise KeyboardInterrupt
            process = subprocess.Popen(
                [sys.executable, "-m", worker.__name__, run.work_dir.absolute()],
                stdout=subprocess.PIPE,
                stderr=log_file,
                encoding="utf-8",
                env=environment,
            )
            self._processes.append(process)
        return process
