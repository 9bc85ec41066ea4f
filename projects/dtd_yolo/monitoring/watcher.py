"""Run several sources on one model, and merge their events."""

import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from dtd_yolo.inference.detector import Detector
from dtd_yolo.inference.sources import OUTPUT_MARKER
from dtd_yolo.monitoring.event_log import EventLog
from dtd_yolo.monitoring.events import Event
from dtd_yolo.monitoring.file_processor import FileSourceProcessor
from dtd_yolo.monitoring.file_sources import expand_camera
from dtd_yolo.monitoring.live_processor import LiveSourceProcessor
from dtd_yolo.monitoring.site_config import (
    Camera,
    SiteConfig,
    deduplicate_camera_names,
    parse_proxy,
)
from dtd_yolo.monitoring.site_file import read_site_file
from dtd_yolo.monitoring.source_processor import SourceProcessor
from dtd_yolo.monitoring.source_status import SourceStatus
from dtd_yolo.monitoring.storage import RecordingStorage
from dtd_yolo.monitoring.webhook import Webhook
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.log import logger

# Maps a setting to the setting without which it has no effect.
REQUIRED_SETTINGS = {"max_gb": "out", "webhook_headers": "webhook", "webhook_proxy": "webhook"}
# Python runs signal handlers on the main thread only, and a signal that is delivered to another
# thread does not interrupt its wait. The wait for events therefore has this timeout.
SIGNAL_POLL_SECONDS = 0.2
SourceArgument = str | PathLike[str] | Camera


class Watcher:
    """Yield the events of several sources as dictionaries, in a single iteration.

    Each live source has a thread. Files run in order on one thread, so their events are
    deterministic. Leaving the loop stops the sources and completes every output file. Problems
    that do not stop the watcher go to the `dtd_yolo` logger.

    Args:
        sources: files, directories, globs, URLs or `Camera`s, in addition to those of `config`.
        config: the path of a site file.
        settings: site settings, which override those of `config`.

    Attributes:
        failures: an error for each file that was not read to its end, and each live source that
            never gave a frame.
    """

    def __init__(
        self,
        sources: SourceArgument | Iterable[SourceArgument] = (),
        config: str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self.site = _build_site_config(sources, config, settings)
        self.failures: list[UserError] = []
        cameras = self._expand_cameras()
        detector = Detector(self.site.model, threads=self.site.threads, device=self.site.device)
        self._stop_event = threading.Event()
        self._dispatch_lock = threading.Lock()
        # Each worker thread sends events, then its unexpected exception if it has one, then None.
        self._messages: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
        self._processors = [self._create_processor(camera, detector) for camera in cameras]
        self._webhook: Webhook | None = None
        self._event_log: EventLog | None = None
        self._events = self._generate_events()

    @property
    def statuses(self) -> list[SourceStatus]:
        return [processor.status for processor in self._processors]

    def stop(self) -> None:
        """Stop the sources, from any thread. The loop still yields each open alarm's `end`."""
        if not self._stop_event.is_set():  # A second signal must not re-enter the event's lock.
            self._stop_event.set()

    def __iter__(self) -> Iterator[Event]:
        try:
            yield from self._events
        finally:
            self.stop()

    def _expand_cameras(self) -> list[Camera]:
        """List a video that several sources include once, unless their settings differ."""
        cameras: dict[str, Camera] = {}
        for configured_camera in self.site.cameras:
            for camera in expand_camera(configured_camera, self._report_failure):
                cameras.setdefault(f"{camera.location} {camera!r}", camera)
        return deduplicate_camera_names(list(cameras.values()))

    def _create_processor(self, camera: Camera, detector: Detector) -> SourceProcessor:
        processor_class = LiveSourceProcessor if camera.is_live else FileSourceProcessor
        return processor_class(camera, self.site, detector, self._dispatch_event, self._stop_event)

    def _report_failure(self, error: UserError) -> None:
        self.failures.append(error)
        logger.error("%s", error)

    def _generate_events(self) -> Iterator[Event]:
        if self._stop_event.is_set():
            return
        # Each group of processors runs on one thread.
        groups = [[processor] for processor in self._processors if processor.camera.is_live]
        groups.append([processor for processor in self._processors if not processor.camera.is_live])
        with ExitStack() as stack:
            self._open_webhook(stack)
            storage = self._open_output_directory(stack)
            for group in groups:
                thread = threading.Thread(
                    target=self._run_worker, args=(group, storage), daemon=True
                )
                thread.start()
                stack.callback(thread.join)
            stack.callback(self.stop)
            yield from self._receive_events(worker_count=len(groups))

    def _receive_events(self, worker_count: int) -> Iterator[Event]:
        while worker_count:
            try:
                message = self._messages.get(timeout=SIGNAL_POLL_SECONDS)
            except queue.Empty:
                continue
            if message is None:
                worker_count -= 1
            elif isinstance(message, BaseException):
                raise message
            else:
                yield message

    def _open_webhook(self, stack: ExitStack) -> None:
        if self.site.webhook:
            proxy = parse_proxy("webhook_proxy", self.site.webhook_proxy)
            self._webhook = Webhook(self.site.webhook, self.site.webhook_headers, proxy)
            stack.callback(self._webhook.close)

    def _open_output_directory(self, stack: ExitStack) -> RecordingStorage | None:
        if not self.site.out:
            return None
        output_directory = Path(self.site.out)
        alarm_directory = output_directory / "alarms"
        max_bytes = self.site.max_gb * 1e9
        storage = RecordingStorage(alarm_directory, max_bytes, self.site.live_camera_count)
        stack.callback(storage.close)
        (alarm_directory / OUTPUT_MARKER).touch()
        self._event_log = EventLog(output_directory)
        stack.callback(self._event_log.close)
        self._event_log.open(self._dispatch_event)
        return storage

    def _run_worker(
        self, processors: Sequence[SourceProcessor], storage: RecordingStorage | None
    ) -> None:
        try:
            for processor in processors:
                self._run_processor(processor, storage)
        except BaseException as error:
            self._messages.put(error)
        self._messages.put(None)

    def _run_processor(self, processor: SourceProcessor, storage: RecordingStorage | None) -> None:
        if self._stop_event.is_set() and not processor.camera.is_live:
            logger.warning("%s: not analysed before the stop", processor.camera.name)
            return
        try:
            processor.run(storage)
        except UserError as error:
            self._report_failure(error)

    def _dispatch_event(self, event: Event) -> None:
        with self._dispatch_lock:
            if self._event_log:
                self._event_log.append_event(event)
            if self._webhook:
                self._webhook.send_event(event.copy())  # The caller may modify the original.
            self._messages.put(event)


def _build_site_config(
    sources: SourceArgument | Iterable[SourceArgument],
    config_path: str | PathLike[str] | None,
    overrides: dict[str, Any],
) -> SiteConfig:
    file_settings = read_site_file(Path(config_path)) if config_path else {}
    if isinstance(sources, str | PathLike | Camera):
        sources = [sources]
    cameras = [source if isinstance(source, Camera) else Camera(source) for source in sources]
    settings = file_settings | overrides
    settings["cameras"] = deduplicate_camera_names(file_settings.get("cameras", []) + cameras)
    site = SiteConfig(**settings)
    _check_required_settings(settings, overrides)
    return site


def _check_required_settings(settings: dict[str, Any], overrides: dict[str, Any]) -> None:
    """Reject an override that has no effect.

    A site file's setting only causes a warning, because other runs may supply the missing option.
    """
    for key, required_key in REQUIRED_SETTINGS.items():
        if settings.get(key) and not settings.get(required_key):
            message = f"{key} has no effect without {required_key}"
            if key in overrides:
                raise UserError(message)
            logger.warning("%s", message)
