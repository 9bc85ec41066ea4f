import string
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.urls import format_camera_name, format_source, parse_url

SECRET = "Zq9Zq9"
SCHEMES = ["rtsp://", "RTSP://", "rtmp://", "rtps://", "rtsp:/", "rtsp//", "rtsp:", "rtsp;//", ""]
TEMPLATES = [
    "admin:{}@cam/s",
    "admin:{}@cam:554",
    "admin:{}@",
    "192.0.2.1/{}",
    "cam:554/live/{}",
    "cam.example/s?pwd=a&{}",
    "cam/user=admin&password={}&channel=1",
    "[2001:db8::1]:554/s#{}",
]
PUNCTUATION = st.text("a1:/?#@&=;[]%\\ .", max_size=4)


@settings(max_examples=500)
@given(st.sampled_from(SCHEMES), st.sampled_from(TEMPLATES), PUNCTUATION, PUNCTUATION)
def test_format_source_secret_in_any_position_is_hidden(scheme, template, prefix, suffix):
    argument = scheme + template.format(prefix + SECRET + suffix)
    assert SECRET not in format_source(argument) + format_camera_name(argument)


@given(st.text(string.printable + "ß门", min_size=1))
def test_parse_url_encoded_password_round_trips(password):
    url = parse_url(f"RTSP://admin:{quote(password, safe='')}@cam:554/s", ["rtsp"])
    assert url.scheme == "rtsp"
    assert url.authority == "cam:554"
    assert url.credentials == ("admin", password)


@settings(max_examples=200)
@given(PUNCTUATION, PUNCTUATION)
def test_parse_url_typed_password_gives_the_correct_host_or_an_error(prefix, suffix):
    with suppress(UserError):
        assert parse_url(f"rtsp://admin:{prefix}x{suffix}@cam/s", ["rtsp"]).host == "cam"


@pytest.mark.parametrize(
    "path",
    [
        "a.mp4",
        "clips/**/a?.mp4",
        "photo@2x.png",
        "/home/me@corp/a.mp4",
        "2027-01-04T09:30:00.mp4",
        "date=2027/a.mp4",
        "C:\\clips\\a@b.mp4",
        "http-test.mp4",
    ],
)
def test_format_source_ordinary_path_is_unchanged(path):
    assert format_source(path) == path


def test_format_source_path_in_existing_directory_is_unchanged():
    Path("cam.example").mkdir()
    assert format_source("cam.example/missing.mp4") == "cam.example/missing.mp4"


def test_format_camera_name_streams_of_one_host_differ():
    resources = ["", "/1", "/2", "/s?channel=1", "/s?channel=2", "/user=a_password=b_channel=3"]
    assert len({format_camera_name(f"rtsp://nvr{resource}") for resource in resources}) == 6


def test_format_camera_name_new_password_keeps_the_name():
    first_name = format_camera_name("rtsp://a:x@nvr/s?pw=x")
    assert format_camera_name("rtsp://a:y@nvr/s?pw=y") == first_name
