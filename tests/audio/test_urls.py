from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foil_edge.appliance.sources import Source
from foil_edge.audio.urls import parse_url
from foil_edge.errors import FoilError


@pytest.mark.parametrize("password", ["b", "b/c", "b#c", "1#c", "b@c", "b?c", "b@c#d", "/", "é ["])
def test_the_standard_parser_finds_the_host_and_the_password(password):
    url = parse_url(f"rtsp://a:{password}@camera:554/key?token=1")
    parts = urlsplit(url.with_secrets)
    assert (parts.hostname, parts.port, unquote(parts.password)) == ("camera", 554, password)
    assert (parts.path, parts.query, url.public_name) == ("/key", "token=1", "rtsp://camera:554")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("http://camera/audio?user=me@home&password=hunter2", "http://camera"),
        ("http://a:b%40c@10.0.0.2:80/audio?user=me@home&password=hunter2", "http://10.0.0.2:80"),
        ("rtsp://10.0.0.2:554/user=a&password=b@hunter2", "rtsp://10.0.0.2:554"),
        ("rtsp://[fe80::1]:554/live", "rtsp://[fe80::1]:554"),
    ],
)
def test_a_well_formed_url_is_passed_on_as_it_is(text, name):
    assert (parse_url(text).with_secrets, parse_url(text).public_name) == (text, name)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"/#?@:=& 1", "hunter"]), max_size=6).map("".join),
    st.sampled_from(["", "/live", "/a?b=c@hunter"]),
    st.sampled_from(["{}", " {} ", "'{}'", '"{}"']),
)
def test_any_password_gives_the_right_host_or_a_refusal(password, path, wrapping):
    try:
        url = parse_url(wrapping.format(f"rtsp://viewer:{password}@camera.local{path}"))
    except FoilError as error:
        assert "hunter" not in str(error)
    else:
        assert url.public_name == "rtsp://camera.local" and "hunter" not in repr(url)
        assert unquote(urlsplit(url.with_secrets).password) == password


@pytest.mark.parametrize(
    "text",
    [
        "a:hunter2@camera/live",
        "camera/hunter2",
        "rtsp:/a:hunter2@camera",
        "--input=rtsp://a:hunter2@camera",
        "rtsp://a:hunter2",
        "a:hunter2@camera" + "/x" * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_a_mistyped_url_is_not_shown(text):
    with pytest.raises(FoilError) as caught:
        next(Source(input=text).items())
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "public"),
    [
        *[
            (path, True)
            for path in ("", "/stream1", "/h264Preview_01_main", "/axis-media/media.amp")
        ],
        *[(path, False) for path in ("/5nPr7RCmueGTKMP7", "/live/123456", "/live?a", "/live;p=1")],
    ],
)
def test_only_common_paths_are_public(path, public):
    assert parse_url(f"rtsp://camera{path}").is_public == public
