"""Provide loopback HTTP servers for cameras, webhooks and proxies, and waits with timeouts."""

import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice

import cv2
import pytest

from tests.monitoring.scenes import make_flight_frames

TIMEOUT_SECONDS = 30


class HttpServer(ThreadingHTTPServer):
    """Call `respond(request)` for every request, and store it with its `body` in `requests`."""

    def __init__(self, respond, certificate=None):
        class Handler(BaseHTTPRequestHandler):
            timeout = TIMEOUT_SECONDS

            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.server.requests.append(self)
                with suppress(OSError):
                    respond(self)

            do_POST = do_GET
            do_CONNECT = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def send_response(request, body=b"", status=200, has_length=True, headers=()):
    request.send_response(status)
    for name, value in headers:
        request.send_header(name, value)
    if has_length:
        request.send_header("Content-Length", len(body))
    request.end_headers()
    request.wfile.write(body)


def encode_jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def send_motion_jpeg(request, frame_count=100):
    content_type = ("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    send_response(request, has_length=False, headers=[content_type])
    for data in islice(cycle(map(encode_jpeg, make_flight_frames(50))), frame_count):
        part_header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
        request.wfile.write(part_header.encode() + data + b"\r\n")
        time.sleep(0.04)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def wait_for_event(event_type, events):
    """Return the `events` of `start_watcher`, up to and including the first of `event_type`."""
    received_events = []
    for event in events:
        received_events.append(event)
        if event["event"] == event_type:
            return received_events
    pytest.fail(f"no {event_type} event after {received_events}")
