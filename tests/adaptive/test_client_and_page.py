"""The two things that face the loop: the stimulus client, and the operator's page."""

import http.client
import re
import runpy
from pathlib import Path
from unittest.mock import Mock

import pytest

from rest2task_app.adaptive.live.measurement import Measurement
from rest2task_app.adaptive.live.page import OperatorPage
from rest2task_app.adaptive.live.problems import list_problems
from rest2task_app.adaptive.live.server import serving
from tests.adaptive.bench import EPOCH, MARKUP, Session, experiment, read_tsv

CLIENT = runpy.run_path(str(Path(__file__).parents[2] / "data/adaptive/stimulus_client.py"))


def test_the_client_follows_the_loop_and_outlives_it(tmp_path):
    with Session(experiment(tmp_path, blocks=5)) as session:

        def wait_until(seconds):  # the loop is dead during blocks 3 and 4
            session.scan(int(seconds / 4) or -1, stepping=not 110 < seconds < 210)

        shown = list(CLIENT["blocks"](session.files.live, wait_until))
        session.restart()
        session.finish()
    events = read_tsv(session.files.events)
    assert [block["task"] for block in shown] == events["trial_type"].tolist()
    assert [block["onset"] for block in shown] == events["onset"].tolist()
    assert [block["parameters"]["level"] for block in shown] == [t + 1 for t in session.tasks]
    assert events["source"].tolist() == ["default"] * 3 + ["fallback"] * 2


def test_the_client_ends_when_the_loop_stops_early(tmp_path):
    path = experiment(tmp_path, blocks=20, more="[stopping]\nmin_blocks = 3\nconfidence = 0.6")
    with Session(path, contrasts=[-1, 0, 2, 0.5, -0.5]) as session:
        shown = list(CLIENT["blocks"](session.files.live, lambda s: session.scan(int(s / 4))))
        assert 3 <= len(shown) < 20 and session.message(len(shown) + 1)["stop"]


def get(server, host=None):
    connection = http.client.HTTPConnection(*server.server_address, timeout=600)
    connection.request("GET", "/", headers={"Host": host} if host else {})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_page_shows_the_run_and_users_text_stays_text(tmp_path):
    with (
        Session(experiment(tmp_path, space=MARKUP)) as session,
        serving(OperatorPage(session.loop).live, 0) as server,
    ):
        assert server.server_address[0] == "127.0.0.1"
        assert "No block has been measured yet" in get(server)[1]
        (session.export / "<img src=x>1.nii").write_text("junk")
        session.person.motion[19:, 1] += 2
        session.scan(until=20)
        status, page = get(server)
        assert status == 200 and "Framewise displacement: 2." in page
        for text in ("&lt;script&gt;a", "Größe &amp; &lt;b&gt;", "&lt;img src=x&gt;1.nii"):
            assert text in page
        assert "<script>" not in page and "<img" not in page
        assert get(server, host="example.org")[0] == 403


def test_a_port_that_is_taken_does_not_hold_up_the_scan():
    with (
        serving(lambda: "first", 0) as first,
        serving(lambda: "second", first.server_port) as second,
    ):
        assert (get(first)[1], get(second)[1]) == ("first", "second")


def test_jolts_delays_and_gaps_are_problems_with_their_times(tmp_path):
    with Session(experiment(tmp_path)) as session:
        session.person.motion *= 0
        session.person.motion[4:, 0] += 2  # at volume 5
        session.scan(until=7)
        session.nifti()  # 8 never comes
        for late in (3, 0, 5, 6, 0):  # volumes 9 to 13, and the limit is the TR of 4 s
            session.scan(session.number + 1, stepping=False)
            session.step(later=late)
        history = session.loop.history
    for number, record in history.volumes.items():  # whatever this machine's load
        record["seconds"] = 4.5 if number == 2 else 0.03
    delay, gap, jolt, slow = list_problems(Measurement.of(history, history.scanned))
    assert delay.text == "Volumes 11 to 12 reached the loop up to 6.00 s late (limit 4 s)."
    assert gap.text == "Volume 8 is missing."
    assert jolt.text.endswith("mm at volume 5 (limit 0.9 mm).")
    assert float(jolt.text.split()[4]) == pytest.approx(2, abs=0.3)
    assert slow.text == "The loop took 4.50 s to process volume 2 (limit 4 s)."
    times = [delay.latest, delay.began, gap.began, jolt.began, slow.began]
    assert [time - EPOCH for time in times] == [54, 49, 39, 20, 8]


@pytest.mark.parametrize(
    ("volumes", "said"), [(30, "The run has ended early"), (3, "ended without a result")]
)
def test_a_run_that_was_broken_off_is_not_shown_as_finished(tmp_path, volumes, said):
    with Session(experiment(tmp_path)) as session:
        session.scan(until=volumes)
        session.step(later=500)
        session.loop.finish()
        page = OperatorPage(session.loop).final()
    assert said in page and f"after {volumes} of 50 volumes, because no more arrived" in page
    assert "verdict good" not in page and "<script" not in page


def test_the_banner_is_green_amber_or_red_as_time_passes(tmp_path, monkeypatch):
    clock = Mock(**{"strftime.return_value": "12:00:00"})
    monkeypatch.setattr("rest2task_app.adaptive.live.page.time", clock)
    monkeypatch.setattr("rest2task_app.adaptive.live.intake.time", Mock(perf_counter=float))

    def banner(later=0, idle=0):
        clock.time.return_value = EPOCH + 4 * session.number + later
        clock.monotonic.return_value = session.loop.heartbeat.monotonic + idle
        return re.search(r'id="state" class="verdict (\w+)', page.live())[1]

    with Session(experiment(tmp_path)) as session:
        page = OperatorPage(session.loop)
        session.person.motion *= 0
        session.person.motion[3:, 0] += 2
        assert [banner(later=999), banner(idle=6)] == ["unknown", "alarm"]
        session.scan(until=3)
        assert [banner(11, idle=4), banner(13), banner(idle=6)] == ["good", "alarm", "alarm"]
        session.scan(until=11)  # 28 s after the jolt
        assert [banner(), banner(later=3)] == ["caution", "good"]


def test_one_block_names_no_best_task(tmp_path):
    with Session(experiment(tmp_path), contrasts=[-1, 0, 2, 0.5, -0.5]) as session:
        page = OperatorPage(session.loop)
        session.scan(until=16)
        assert "No task leads yet" in page.live()
        session.scan(until=38)
        assert "The probability that it is the best of the 5 tasks" in page.live()


@pytest.mark.parametrize("best", [-1, 2])
def test_a_best_task_that_does_not_favour_the_target_is_told_as_such(tmp_path, best):
    with Session(experiment(tmp_path, space=MARKUP), contrasts=[-3, best]) as session:
        session.scan(until=38)
        page = OperatorPage(session.loop).live()
    assert "The probability that it is the best" in page
    assert ("No task is estimated to activate the target" in page) == (best < 0)


def test_a_failed_estimate_does_not_take_the_page_with_it(tmp_path, monkeypatch):
    with Session(experiment(tmp_path)) as session:
        session.scan(until=3)
        monkeypatch.setattr(session.loop, "estimate", lambda measured: 1 / 0)
        page = OperatorPage(session.loop).live()
    assert "The estimate could not be computed" in page and "verdict alarm" in page
