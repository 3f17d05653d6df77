"""The two things that face the loop: the stimulus client, and the operator's page."""

import http.client
import runpy
from pathlib import Path

from rest2task_app.adaptive.live.page import operator_page, serving
from tests.adaptive.bench import Session, experiment, read_tsv

CLIENT = runpy.run_path(str(Path(__file__).parents[2] / "data/adaptive/stimulus_client.py"))
MARKUP = """\
axes = ["x"]
tasks = [{ name = "<script>a</script>", at = [0] }, { name = "Größe & <b>", at = [1] }]"""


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


def get(address, host=None):
    connection = http.client.HTTPConnection(address.split("/")[2], timeout=600)
    connection.request("GET", "/", headers={"Host": host} if host else {})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_page_shows_the_run_and_users_text_stays_text(tmp_path):
    with (
        Session(experiment(tmp_path, space=MARKUP)) as session,
        serving(lambda: operator_page(session.loop), 0) as address,
    ):
        assert address.startswith("http://127.0.0.1:")
        assert "Waiting for the first volume" in get(address)[1]
        (session.export / "<img src=x>1.nii").write_text("junk")
        session.person.motion[19:, 1] += 2
        session.scan(until=20)
        status, page = get(address)
        assert status == 200 and "Framewise displacement (mm): 2." in page
        assert "No volume has come for" in page  # the session's clock lies in the past
        for text in ("&lt;script&gt;a", "Größe &amp; &lt;b&gt;", "&lt;img src=x&gt;1.nii"):
            assert text in page
        assert "<script" not in page and "<img" not in page
        assert get(address, host="example.org")[0] == 403


def test_a_port_that_is_taken_does_not_hold_up_the_scan():
    with (
        serving(lambda: "first", 0) as first,
        serving(lambda: "second", int(first.split(":")[2].strip("/"))) as second,
    ):
        assert (get(first)[1], get(second)[1]) == ("first", "second")
