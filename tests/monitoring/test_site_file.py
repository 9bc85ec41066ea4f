from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError, Watcher
from dtd_yolo.monitoring.site_file import read_site_file
from tests.helpers import write_file, write_timed_video
from tests.monitoring.scenes import RedPixelBackend, make_flight_frames

SITE_TOML = """
sensitivity = 0.7
out = "output"

[[camera]]
name = "门"
source = "rtsp://admin:${GATE}@cam/live"
ignore = [[0, 0, 0.3, 0.1]]

[[camera]]
source = 0

[[camera]]
source = "a.mp4"
"""
PASSWORDS = st.text(st.characters(min_codepoint=32, max_codepoint=0x2FF), min_size=1)


@pytest.mark.parametrize("text", [SITE_TOML, "\ufeff" + SITE_TOML.replace("\n", "\r\n")])
def test_site_file_with_options_gives_merged_settings(text, monkeypatch):
    monkeypatch.setenv("GATE", "p@ss/#1")
    site = Watcher("b.mp4", write_file(Path("etc/site.toml"), text), sensitivity=0.2).site
    assert site.sensitivity == 0.2
    assert site.out == Path("etc/output")
    names = [(camera.name, camera.is_live) for camera in site.cameras]
    assert names == [("门", True), ("0", True), ("etc/a.mp4", False), ("b.mp4", False)]
    assert "ss/" not in repr(site)
    assert "ss%2F" not in repr(site)


@given(PASSWORDS)
def test_site_file_any_password_is_encoded_in_url_and_absent_from_name(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATE", password)
        camera = read_site_file(write_file(Path("site.toml"), SITE_TOML))["cameras"][0]
    assert unquote(urlsplit(camera.location).password) == password
    assert camera.name == "门"


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://cam/live?user=admin&password=Hun@hunter2",
        "http://cam/video.cgi?loginuse=admin&loginpas=hunter2",
        "rtsp://cam/user=admin_password=hunter2_channel=1_stream=0.sdp",
        "rtsps://cam:7441/${SECRET}",
        "http://cam/video?pw=${SECRET}",
        "RTSP://cam/${SECRET}",
        "rtsp://cam/hunter2",
        "http://cam/video?pwd=a&hunter2#hunter2",
        "admin:hunter2@cam/live",
        "cam:554/${SECRET}",
        "${SECRET}",
    ],
)
def test_site_file_secret_in_url_is_absent_from_unique_names(source, monkeypatch):
    monkeypatch.setenv("SECRET", "a&hunter2")
    site_file = write_file(Path("etc/s.toml"), 2 * f"[[camera]]\nsource = '{source}'\n")
    watcher = Watcher(config=site_file, model=RedPixelBackend())
    assert "hunter2" not in repr([watcher.site, watcher.statuses, watcher.failures])
    assert len({camera.name for camera in watcher.site.cameras}) == 2


@pytest.mark.parametrize("source", ["clips", "clips/*.mp4", "**/?.mp4"])
def test_site_file_directory_or_glob_source_watches_each_video(source):
    for name in "ab":
        write_timed_video(Path(f"site [1]/clips/{name}.mp4"), make_flight_frames(30))
    text = f"[[camera]]\nname = 'gate'\nsource = '{source}'"
    events = Watcher(config=write_file(Path("site [1]/site.toml"), text), model=RedPixelBackend())
    sources = [event["source"] for event in events if event["event"] == "start"]
    assert sources == ["gate/a.mp4", "gate/b.mp4"]


def test_watcher_max_gb_without_out_is_refused():
    with pytest.raises(UserError, match="max_gb has no effect without out"):
        Watcher("0", max_gb=1)


def test_site_file_max_gb_without_out_warns(caplog):
    site_file = write_file(Path("site.toml"), "max_gb = 1\n[[camera]]\nsource = 0")
    Watcher(config=site_file, model=RedPixelBackend())
    assert "max_gb has no effect without out" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivty = 1", "nearest is 'sensitivity'"),
        ("sensitivity = 50\n[[camera]]\nsource = 0", "from 0 to 1, not 50"),
        ("sensitivity = nan\n[[camera]]\nsource = 0", "from 0 to 1"),
        ("fps = 'ten'", "fps must be a number"),
        ("threads = 1.5", "threads must be an integer"),
        ("webhook_headers = { a = 1 }", "a must be a string"),
        ("cameras = []", "nearest is 'camera'"),
        ("[[camera]]\nsource = 0.5", "source must be a string or an integer"),
        ("[[camera]]\nsource = 0\nignore = 'a'", "ignore must be an array"),
        ("cameras:\n - a", "not valid TOML"),
        ("", "nothing to watch"),
        ("[camera]\nsource = 0", r"\[\[camera\]\]"),
        ("[[camera]]\nname = 'a'", "camera 1: source is required"),
        ("[[camera]]\nsource = 0\nout = 'a'", "above the first"),
        ("[[camera]]\nsource = 0\nignore = [[0, 0, 640, 40]]", "fractions"),
        ("[[camera]]\nsource = 0\nignore = [0, 0, 1, 1]", "region to ignore"),
        ("[[camera]]\nsource = 'rtsp://a:${UNSET_PW}@b'", "UNSET_PW is not set"),
        ("[[camera]]\nsource = 'rtps://a:hunter2@b'", "starts with rtsp"),
        ("[[camera]]\nsource = 'rtmp://a/${SECRET}'", "starts with rtsp"),
        ("[[camera]]\nsource = 'rtsp://a:hunter2#1@b'", "percent-encode"),
        ("[[camera]]\nsource = 'rtsp://a:1/hunter2@b'", "percent-encode"),
        ("[[camera]]\nsource = 'rtsp://${SECRET}:x/a'", "percent-encode"),
        ("[[camera]]\nsource = 'rtsp://a'\nproxy = 'http://a:hunter2@b'", "only to an http"),
        ("[[camera]]\nsource = 'http://a'\nproxy = 'socks5://a:hunter2@b'", "with http://"),
        ("[[camera]]\nsource = 'rtsp://a'\nca_file = 'a.pem'", "only to an rtsps"),
        ("[[camera]]\nsource = 'rtsps://a'\nca_file = 'a.pem'", "a.pem: No such file"),
        ("[[camera]]\nsource = 'rtsps://a'\nca_file = 'site.toml'", "not a PEM"),
        ("out = 'http://a:hunter2@b'", "not a URL"),
        ("webhook = 'file:///hunter2'\n[[camera]]\nsource = 0", "http or https"),
        ("webhook = 'http://a:hunter2@b'\n[[camera]]\nsource = 0", "webhook_headers"),
    ],
)
def test_site_file_invalid_setting_is_named_without_secret(text, message, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(UserError, match=message) as error_info:
        Watcher(config=write_file(Path("site.toml"), text))
    assert "hunter2" not in str(error_info.value)
