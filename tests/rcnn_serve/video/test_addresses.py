import pytest

from model.errors import UserError
from rcnn_serve.video import addresses


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://me:pw@cam:554/a", "rtsp://cam:554/a"),
        ("RTSPS://me:p@s/s#?w@cam/a", "RTSPS://cam/a"),
        ("rtsp://me:p@s/s?w@cam/a", "rtsp://cam/a"),
        ("rtsp://me:12/34@cam/a", "rtsp://cam/a"),
        ("rtsp://me:p?w=x@[::1]:554/a", "rtsp://[::1]:554/a"),
        ("http://token@cam/a@2x", "http://cam/a@2x"),
        ("http://cam/a.cgi?user=me&Password=pw&size=2", "http://cam/a.cgi?user=***&Password=***&size=***"),
        ("http://cam/a?jwt=x&session=y&sid=z", "http://cam/a?jwt=***&session=***&sid=***"),
        ("http://host:8055/a.mkv?password=ab@SECRET", "http://host:8055/a.mkv?password=***"),
        ("http://host:8055?password=ab@SECRET", "http://host:8055?password=***"),
        ("http://me:p/w@host/a?password=a#b@SECRET", "http://host/a?password=***"),
        ("http://host:80x/a?password=ab@SECRET", "http://***"),
        ("http://host:80/a?c2Vj@cmV0&c2VjcmV0==#SECRET", "http://host:80/a?***&***"),
        ("rtsp://cam:554/user=me_password=p@w_channel=1", "rtsp://cam:554/user=***"),
        ("http://cam/a;jsessionid=SECRET", "http://cam/a;jsessionid=***"),
        ("me:pw@cam/a?next=http://x", "cam/a?next=***"),
        ("rtsp:/me:pw@cam/a", "cam/a"),
        ("2", "camera 2"),
    ],
)
def test_an_address_is_shown_without_its_password_and_its_values(source, shown):
    assert (addresses.is_camera(source), addresses.name(source)) == (True, shown)


@pytest.mark.parametrize("word", ["error:", "--line=a=1,2,3,4", "'a:b'", "photos/a.jpg", ""])
def test_another_word_of_a_message_is_left_as_it_is(word):
    assert addresses.shown(word) == word


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("HTTP://host:8055/a@2x.mkv?password=ab@cd", "http://host:8055/a@2x.mkv?password=ab@cd"),
        ("rtsp://me:a/b#@c%21@cam/a?key=d@e", "rtsp://me:a%2Fb%23%40c%21@cam/a?key=d@e"),
    ],
)
def test_only_the_password_changes_for_ffmpeg(source, url):
    assert addresses.url(source) == url


def test_a_part_of_a_query_is_never_taken_for_the_host():
    with pytest.raises(UserError, match=r"^The host and port of http://\*\*\* cannot be read"):
        addresses.url("http://host:80x/a?password=ab@SECRET")
