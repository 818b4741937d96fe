"""Times as users type them, and as they are written."""

import random

import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.media.times import TypedTime, clock_time, iso_time, read_time, zone_name

ZONE = "Europe/Berlin"
MIDNIGHT = 1709337600  # 2024-03-02 00:00 UTC
CLOCKS_GO_BACK = 1729990800  # 2024-10-27 01:00 UTC


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-01 23:59:50", TypedTime(clock=MIDNIGHT - 3610)),
        (" 2024-03-01t23:59:50.5z ", TypedTime(clock=MIDNIGHT - 9.5)),
        ("2024-03-01T19:00-05:00", TypedTime(clock=MIDNIGHT)),
        ("2024/3/2 0:00 UTC", TypedTime(clock=MIDNIGHT)),
        ("20240302T010000", TypedTime(clock=MIDNIGHT)),
        ("2024-03-02", TypedTime(clock=MIDNIGHT - 3600, is_date=True)),
        ("2024-10-27 02:00:00+01:00", TypedTime(clock=CLOCKS_GO_BACK)),
        (7.5, TypedTime(in_video=7.5)),
        ("90", TypedTime(in_video=90)),
        ("0:07.5", TypedTime(in_video=7.5)),
        ("25:00:00", TypedTime(in_video=90000)),
        ("45:10", TypedTime(in_video=2710)),
        ("14:00", TypedTime(in_video=840, of_day=50400)),
        ("14:00:20", TypedTime(in_video=50420, of_day=50420)),
    ],
)
def test_a_typed_time_has_each_meaning_that_it_can_have(text, expected):
    assert read_time(text, ZONE) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2024-10-27 02:30", r"occurs twice .* '2024-10-27 02:30:00\+02:00' .* '2024-10-27 02:30:00\+01:00'"),
        ("2024-03-31 02:30", "does not occur"),
        *((text, "is not a time") for text in ("2024-02-30", "2024-03-01 25:00", "01/03/2024", "noon", "", -1.0)),
    ],
)
def test_a_bad_time_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_time(text, ZONE)


def test_clock_times_are_written_for_people_and_as_iso():
    assert clock_time(MIDNIGHT - 0.04, ZONE, decimals=1) == "2024-03-02 01:00:00.0"
    assert clock_time(CLOCKS_GO_BACK - 1, ZONE) == "2024-10-27 02:59:59+02:00"
    assert iso_time(MIDNIGHT + 0.25, "-03:30") == "2024-03-01T20:30:00.250-03:30"


def test_what_is_written_is_read_back_across_a_change_of_the_clocks():
    rng = random.Random(0)
    for seconds in (CLOCKS_GO_BACK + rng.randrange(-7200, 7200) for _ in range(200)):
        assert {read_time(write(seconds, ZONE), ZONE).clock for write in (clock_time, iso_time)} == {seconds}


def test_the_zone_is_the_one_named_or_this_machines(monkeypatch):
    for setting in ("Asia/Tokyo", ":Asia/Tokyo", "/nowhere/zoneinfo/Asia/Tokyo"):
        monkeypatch.setenv("TZ", setting)
        assert (zone_name(), zone_name(ZONE)) == ("Asia/Tokyo", ZONE)
    with pytest.raises(InputError, match="Did you mean Europe/Berlin"):
        zone_name("berlin")
