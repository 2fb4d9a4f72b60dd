import pytest

from itx.features.schedules.recurrence import Recurrence
from itx.platform.clock import epoch_seconds, iso_time
from tests.support.refusals import refused

NOW = epoch_seconds("2027-01-15T08:00:00Z")


def runs(count, start, **times):
    recurrence = Recurrence(**times)
    found = [recurrence.first(epoch_seconds(start))]
    while len(found) < count:
        found.append(recurrence.following(found[-1], found[-1]))
    return [iso_time(each)[5:16] for each in found]


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ({"every": 90_000}, 90),
        ({"every": "90000"}, 90),
        ({"every": "5m"}, 300),
        ({"every": "P1DT5M"}, 86_700),
        ({"every": " 1 Day "}, 86_400),
        ({"every": "1h 30min"}, 5_400),
        ({"at": NOW * 1000 + 2_000}, 2),
        ({"at": " 1800003600000 "}, 1_800_003_600 - NOW),
        ({"at": "1801011200000"}, 1_801_011_200 - NOW),  # ISO 8601 could read it as 1801-01-12.
        ({"at": "20270116"}, 16 * 3_600),
        ({"at": "2027-01-15T09:00:00"}, 3_600),
        ({"at": "2027-01-15T10:00:00", "timezone": "europe/paris"}, 3_600),
        ({"at": "2027-01-15T09:00:00Z", "timezone": "Asia/Tokyo"}, 3_600),
        ({"cron": "@daily"}, 16 * 3_600),
        ({"cron": "0 9 * * mon", "timezone": "Asia/Kolkata"}, 67.5 * 3_600),
    ],
)
def test_the_first_run(times, seconds):
    Recurrence(**times).check_times(NOW, 60)
    assert Recurrence(**times).first(NOW) == NOW + seconds


def test_missed_runs_are_left_out_and_the_interval_does_not_drift():
    assert Recurrence(every="1h").following(NOW, NOW + 5.5 * 3600) == NOW + 6 * 3600


def test_times_in_a_skipped_hour_fire_once_at_its_end():
    found = runs(3, "2027-03-13T12:00Z", cron="15,45 2 * * *", timezone="America/New_York")
    assert found == ["03-14T07:00", "03-15T06:15", "03-15T06:45"]


def test_a_time_in_a_repeated_hour_fires_once():
    times = {"cron": "30 1 * * *", "timezone": "America/New_York"}
    assert runs(2, "2027-11-06T12:00Z", **times) == ["11-07T05:30", "11-08T06:30"]
    assert runs(1, "2027-11-07T06:10Z", **times) == ["11-08T06:30"]


def test_an_hourly_cron_keeps_to_real_hours_when_the_clocks_go_back():
    found = runs(3, "2027-11-07T04:30Z", cron="0 * * * *", timezone="America/New_York")
    assert found == ["11-07T05:00", "11-07T06:00", "11-07T07:00"]


@pytest.mark.parametrize(
    ("times", "saying"),
    [
        ({}, "exactly one"),
        ({"at": "2030-01-01", "every": "1h"}, "exactly one"),
        ({"at": "tomorrow"}, "ISO 8601"),
        ({"at": 1_900_000_000}, "milliseconds"),
        ({"at": "1900000000"}, "milliseconds"),
        ({"at": 10**400}, "milliseconds"),
        ({"at": "9999-01-01"}, "100 years"),
        ({"every": "1 month"}, "use cron"),
        ({"every": "P1M"}, "use cron"),
        ({"every": "-5m"}, "not an interval"),
        ({"every": 0}, "not an interval"),
        ({"cron": "* * * * * *"}, "number of fields"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 30 2 *"}, "day-of-month"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "IANA"),
    ],
)
def test_bad_times_are_refused(times, saying):
    with refused("BAD_REQUEST", saying):
        Recurrence(**times).check_times(NOW, 60)


def test_too_often_is_refused_naming_the_limit_and_the_unit():
    with refused("LIMIT_EXCEEDED", "ITX_MIN_SCHEDULE_SECONDS", "milliseconds"):
        Recurrence(every=60).check_times(NOW, 60)
    with refused("LIMIT_EXCEEDED", "every 120 s"):
        Recurrence(cron="0,2 9 * * *").check_times(NOW, 300)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("* SAT-SUN", "* 0,6"),
        ("* mon-sun", "* *"),
        ("* WED,5-1", "* 0,1,3,5,6"),
        ("* 7-2", "* 0-2"),
        ("* FRI-TUE/2", "* 5,0,2"),
        ("NOV-FEB MON", "1,2,11,12 1"),
        ("12-1 1", "1,12 1"),
    ],
)
def test_a_range_may_run_past_the_end_of_the_week_or_the_year(written, meant):
    found, expected = (runs(20, "2027-01-01T00:00Z", cron=f"0 9 * {it}") for it in (written, meant))
    assert found == expected
