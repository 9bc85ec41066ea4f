"""Send events to a webhook without delaying detection."""

import http.client
import json
import queue
import threading
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple

from dtd_yolo.media.live.connections import build_http_opener
from dtd_yolo.media.live.failures import to_stream_error
from dtd_yolo.monitoring.events import Event
from dtd_yolo.utils.log import logger
from dtd_yolo.utils.urls import Url

REQUEST_TIMEOUT_SECONDS = 5.0
RETRY_DELAYS_SECONDS = (1.0, 4.0, 15.0)
RETRYABLE_CLIENT_STATUSES = (408, 429)
MAX_QUEUE_LENGTH = 1000
# `close` stops waiting when no event has been delivered for this long.
CLOSE_TIMEOUT_SECONDS = 5.0


class _DeliveryFailure(NamedTuple):
    message: str
    is_retryable: bool


class Webhook:
    """Send each event as a JSON POST request, in order, from a background thread.

    Redirects are not followed: that would drop the body, and send the headers to another host.
    """

    def __init__(self, url: str, headers: Mapping[str, str], proxy: Url | None) -> None:
        self._url = url
        self._headers = {"Content-Type": "application/json", **headers}
        self._opener = build_http_opener(proxy)
        # None marks the end of the events.
        self._queue: queue.Queue[Event | None] = queue.Queue()
        self._closed_event = threading.Event()
        self._delivered_count = 0
        self._thread = threading.Thread(target=self._deliver_events, daemon=True)
        self._thread.start()

    def send_event(self, event: Event) -> None:
        """Queue `event`, or drop it with a warning if the queue is full."""
        if self._queue.qsize() < MAX_QUEUE_LENGTH:
            self._queue.put(event)
        else:
            logger.warning("the webhook queue has %d events, so one was dropped", MAX_QUEUE_LENGTH)

    def close(self) -> None:
        """Wait for the queued events for as long as deliveries keep succeeding."""
        self._queue.put(None)
        while self._thread.is_alive():
            previous_count = self._delivered_count
            self._thread.join(CLOSE_TIMEOUT_SECONDS)
            if self._delivered_count == previous_count:
                break
        self._closed_event.set()
        if self._thread.is_alive():
            logger.warning("the webhook was closed with undelivered events")

    def _deliver_events(self) -> None:
        while not self._closed_event.is_set():
            event = self._queue.get()
            if event is None:
                return
            if failure := self._send_with_retries(event):
                logger.warning(
                    "webhook delivery of a %s event failed: %s", event["event"], failure.message
                )
            else:
                self._delivered_count += 1

    def _send_with_retries(self, event: Event) -> _DeliveryFailure | None:
        failure = self._send_request(event)
        for delay_seconds in RETRY_DELAYS_SECONDS:
            if not failure or not failure.is_retryable or self._closed_event.wait(delay_seconds):
                break
            failure = self._send_request(event)
        return failure

    def _send_request(self, event: Event) -> _DeliveryFailure | None:
        request = urllib.request.Request(self._url, json.dumps(event).encode(), self._headers)
        try:
            self._opener.open(request, timeout=REQUEST_TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            is_retryable = error.code >= 500 or error.code in RETRYABLE_CLIENT_STATUSES
            return _DeliveryFailure(f"HTTP {error.code}", is_retryable)
        except (OSError, http.client.HTTPException, ValueError) as error:
            return _DeliveryFailure(str(to_stream_error(error)), is_retryable=True)
        return None
