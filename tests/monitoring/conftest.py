import resource
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest

from dtd_yolo import Watcher
from tests.monitoring.scenes import RedPixelBackend
from tests.monitoring.servers import TIMEOUT_SECONDS, HttpServer


@pytest.fixture
def start_watcher():
    """Start a watcher that stops after a minute, so that a missing event fails the test."""
    with ExitStack() as stack:

        def start(*sources, **settings):
            watcher = Watcher(sources, model=RedPixelBackend(), **settings)
            events = iter(watcher)
            timer = threading.Timer(60, watcher.stop)
            timer.start()
            stack.callback(events.close)
            stack.callback(timer.cancel)
            return watcher, events

        yield start


@pytest.fixture
def serve_http():
    """Return a function that starts an `HttpServer` for the duration of the test."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(HttpServer(*arguments))


@pytest.fixture
def create_certificate(tmp_path):
    """Write a self-signed certificate for one subject alternative name, with its `.key`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")

    def create(name="IP:127.0.0.1"):
        path = tmp_path / "camera.pem"
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera"
        files = ["-out", path, "-keyout", path.with_suffix(".key")]
        command = ["openssl", *options.split(), "-addext", f"subjectAltName={name}", *files]
        subprocess.run(command, check=True, capture_output=True, timeout=TIMEOUT_SECONDS)
        return path

    return create


@pytest.fixture
def environment_proxy(serve_http, monkeypatch):
    """Start a server, and set every proxy environment variable to its URL."""
    proxy = serve_http(lambda request: request.send_error(502))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        value = "" if name == "no_proxy" else proxy.url
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    return proxy


@pytest.fixture
def limit_file_size():
    """Return a context manager in which writes past a file size fail, as on a full disk."""

    @contextmanager
    def apply_limit(max_bytes):
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
            signal.signal(signal.SIGXFSZ, previous_handler)

    return apply_limit
