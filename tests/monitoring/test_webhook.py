import json
import threading
from pathlib import Path

import pytest

from dtd_yolo import Watcher
from dtd_yolo.monitoring import webhook
from tests.helpers import write_timed_video
from tests.monitoring.scenes import RedPixelBackend, get_event_types, make_flight_frames
from tests.monitoring.servers import TIMEOUT_SECONDS, send_response


def collect_events(server):
    """Watch one flight, with `server` as the webhook."""
    watcher = Watcher(
        write_timed_video(Path("v.mp4"), make_flight_frames(40)),
        model=RedPixelBackend(),
        webhook=f"{server.url}/hunter2",
        webhook_headers={"Authorization": "Bearer x"},
    )
    return list(watcher)


@pytest.mark.parametrize(
    ("statuses", "attempt_count", "is_lost"),
    [([], 1, False), ([503], 2, False), ([500] * 3, 3, True), ([404], 1, True), ([302], 1, True)],
)
def test_webhook_error_status_is_retried_in_order_up_to_limit(
    statuses, attempt_count, is_lost, serve_http, monkeypatch, caplog
):
    monkeypatch.setattr(webhook, "RETRY_DELAYS_SECONDS", (0, 0))
    remaining_statuses = iter(statuses)

    def respond(request):
        send_response(request, status=next(remaining_statuses, 200), headers=[("Location", "/b")])

    server = serve_http(respond)
    start, end = collect_events(server)
    received_events = [json.loads(request.body) for request in server.requests]
    assert received_events == [start] * attempt_count + [end]
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer x"}
    assert ("delivery of a start event failed" in caplog.text) == is_lost
    assert "hunter2" not in caplog.text


def test_webhook_unresponsive_server_blocks_no_event(serve_http, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "CLOSE_TIMEOUT_SECONDS", 0)
    release_event = threading.Event()
    events = collect_events(serve_http(lambda _: release_event.wait(TIMEOUT_SECONDS)))
    release_event.set()
    assert get_event_types(events) == ["start", "end"]
    assert "closed with undelivered events" in caplog.text
