"""Run a real RTSP server on loopback and publish a clip to it, for tests and benchmarks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import av
import numpy as np

# `make test` installs MediaMTX in the first of these directories.
SEARCH_PATH = os.pathsep.join([str(Path(sys.prefix, "tools/bin")), os.environ.get("PATH", "")])
MEDIAMTX = shutil.which("mediamtx", path=SEARCH_PATH)
USER = "operator"
PASSWORD = "s3cr@t&pw"
TIMEOUT_SECONDS = 10


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RtspServer:
    """Run MediaMTX with the settings in `overrides`. Only readers need the password."""

    def __init__(self, directory: Path, **overrides: object) -> None:
        self.port = find_free_port()
        self._config_path = directory / "mediamtx.yml"
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        settings |= overrides
        self._config_path.write_text(json.dumps(settings))
        self.transport = settings["rtspTransports"][0]
        self.start()

    def get_url(self, password: str = PASSWORD) -> str:
        return f"rtsp://{USER}:{password}@127.0.0.1:{self.port}/sky"

    def start(self) -> None:
        self._process = subprocess.Popen(
            [MEDIAMTX, self._config_path], cwd=self._config_path.parent
        )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait(TIMEOUT_SECONDS)

    def stall(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._process.send_signal(signal.SIGCONT)


class RtspPublisher:
    """Publish `clip` in a real-time loop. Reconnect if it is replaced or the connection fails.

    Attributes:
        connected_at: when the server last accepted the stream, on the monotonic clock.
    """

    def __init__(self, server: RtspServer, clip: Path) -> None:
        self.clip = clip
        self.connected_at = 0.0
        self._transport = server.transport
        self._url = f"rtsp://127.0.0.1:{server.port}/sky"
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join(TIMEOUT_SECONDS)

    def _run(self) -> None:
        while not self._stop_event.wait(0.1):
            with suppress(av.FFmpegError):
                self._publish_clip(self.clip)

    def _publish_clip(self, clip: Path) -> None:
        options = {"rtsp_transport": self._transport}
        with (
            av.open(clip) as source,
            av.open(self._url, "w", "rtsp", options, timeout=TIMEOUT_SECONDS) as target,
        ):
            input_stream = source.streams.video[0]
            output_stream = target.add_stream_from_template(input_stream)
            frame_period = 1 / input_stream.guessed_rate
            encoded_frames = [
                (bytes(packet), packet.is_keyframe)
                for packet in source.demux(input_stream)
                if packet.size
            ]
            target.start_encoding()
            self.connected_at = time.monotonic()
            next_time = self.connected_at
            for index, (data, is_keyframe) in enumerate(cycle(encoded_frames)):
                packet = av.Packet(data)
                packet.stream = output_stream
                packet.is_keyframe = is_keyframe
                packet.time_base = frame_period
                packet.pts = index
                packet.dts = index
                target.mux(packet)
                next_time = max(next_time + frame_period, time.monotonic() - frame_period)
                if self._stop_event.wait(max(0, next_time - time.monotonic())) or self.clip != clip:
                    return


def write_camera_clip(
    path: Path, frames: Iterable[np.ndarray], rate: int = 30, **options: str
) -> Path:
    """Encode H.264 like a surveillance camera: one key frame per second, and no B-frames."""
    with av.open(path, "w") as container:
        settings = {"preset": "veryfast", "bf": "0", "g": str(rate), "crf": "20"} | options
        stream = container.add_stream("libx264", rate, settings)
        for index, image in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path
