"""The operator's page in a real browser, while the real command ends, dies and freezes."""

import json
import os
import re
import signal
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from rest2task_app.adaptive.live.journal import read_journal
from rest2task_app.adaptive.live.protocol import shown_file, task_file
from rest2task_app.bids.adaptive import RunFiles
from tests.adaptive import bench
from tests.adaptive.bench import MARKUP, PATIENCE, Session, experiment, read_tsv, wait_for
from tests.reports.browsing import CHROMIUM, needs_chromium

pytestmark = [pytest.mark.slow, needs_chromium]
# However busy the machine is, a loop that ends waits for the browser, and for a late volume.
COMMAND = (
    "from rest2task_app.adaptive.live import loop, server; "
    f"loop.GRACE = server.RECONNECTION = server.TIMEOUT = {PATIENCE}; {bench.COMMAND}"
)
WAIT = {"timeout": 1000 * PATIENCE}
BEST = "Größe & <b>"
RED = "rgb(179, 38, 30)"


class Scan(Session):
    """A scanner and a stimulus client, with the loop in a process of its own."""

    port = 0

    def restart(self):
        request = self.request
        self.files = RunFiles(request.output_dir, "01", None, "adaptive", request.run_index)
        folders = (request.experiment, request.watch_dir, request.output_dir)
        options = ("--participant-label", "01", "--run-index", request.run_index)
        words = ("run", *folders, *options, "--port", self.port)
        self.process = bench.start(self, *words, command=COMMAND)
        lines = (re.search(r"http://\S+", line) for line in self.process.stdout)
        self.address = next(filter(None, lines))[0]
        wait_for(task_file(self.files.live, 1).exists)

    def image(self):
        begun, image = len(self.tasks), super().image()
        if len(self.tasks) > begun:
            self.confirm(len(self.tasks), task=self.names[self.tasks[-1]])
        return image

    def step(self):
        wait_for(lambda: self.arrival(self.number))

    def arrival(self, number):
        """The time of day at which the loop saw a volume, once it has."""
        for record in read_journal(self.files.log):
            if record.get("volume") == number:
                return time.strftime("%H:%M:%S", time.localtime(record["arrived"]))
        return None

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def scan(tmp_path):
    with Scan(experiment(tmp_path, space=MARKUP), contrasts=[-1, 2]) as scan:
        yield scan


@pytest.fixture
def page(browser, scan):
    """The open page, which must never reload, raise an error or ask anybody but the loop."""
    errors, requests, address = [], [], scan.address
    with browser.new_context() as context:
        context.set_default_timeout(WAIT["timeout"])
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        says(page, "Waiting for the first volume")
        yield page
    assert errors == [] and requests.count(address) == 1
    assert all(url.startswith((address, "data:")) for url in requests)


def says(page, headline):
    """Wait until this is the only state on screen."""
    expect(page.locator(".verdict:visible .lead")).to_have_text([re.compile(headline)], **WAIT)
    return page.locator(".verdict:visible")


def alarms(page, headline):
    banner = says(page, headline)
    expect(banner).to_have_css("background-color", RED, **WAIT)
    expect(banner).to_have_attribute("role", "alert", **WAIT)
    expect(banner).to_contain_text(re.compile(r"\d\d:\d\d:\d\d"), **WAIT)
    expect(page).to_have_title(re.compile(f"^ALARM: {headline}"), **WAIT)


def follows(page, scan):
    """The page shows a volume that is scanned now. A slow machine may find it overdue already."""
    scan.scan(scan.number + 1)
    banner = says(page, "Volume|No volumes are arriving")
    expect(banner).to_contain_text(f"olume {scan.number} of 50", **WAIT)


def states_the_best_task(page):
    expect(page.locator("#best .lead")).to_have_text(BEST, **WAIT)


def test_the_result_stays_after_the_end_until_the_next_run(browser, page, scan):
    scan.scan(until=40)
    states_the_best_task(page)
    assert page.inner_text("#best h2") == "Best task so far"
    scan.scan()
    assert scan.process.wait(PATIENCE) == 0
    with page.expect_event("requestfailed"):  # the page has found the loop gone
        pass
    says(page, "The run has finished")
    best = read_tsv(scan.files.estimate).iloc[0]
    assert page.inner_text("#best .lead") == best["task"] == BEST
    assert f"estimated at {best['mean']:.2f}%" in page.inner_text("#best")
    assert "ALARM" not in page.title()

    with browser.new_context(offline=True) as context:
        saved = context.new_page()
        saved.goto(scan.files.page.as_uri(), **WAIT)
        says(saved, "The run has finished")
        assert saved.inner_text(".readings") == page.inner_text(".readings")

    scan.request, scan.port = replace(scan.request, run_index=2), page.evaluate("location.port")
    scan.restart()
    says(page, "Waiting for the first volume")
    assert "run-2" in page.inner_text("h1") and BEST not in page.inner_text("#best")


def test_a_killed_loop_is_an_alarm_and_the_page_finds_the_resumed_one(page, scan):
    scan.scan(until=30)
    states_the_best_task(page)
    scan.kill()
    alarms(page, "The loop has stopped")
    states_the_best_task(page)
    scan.restart()  # with --port 0, which must give the port that it gave before
    follows(page, scan)
    assert "The loop was started again" in page.inner_text(".readings")


def test_the_page_gets_the_result_of_a_loop_that_is_resumed_after_the_scan(page, scan):
    scan.scan(until=40)
    scan.kill()
    alarms(page, "The loop has stopped")
    scan.scan(stepping=False)
    scan.restart()
    assert scan.process.wait(PATIENCE) == 0
    says(page, "The run has finished")
    states_the_best_task(page)


def test_a_frozen_process_is_an_alarm_until_it_goes_on(page, scan):
    follows(page, scan)
    scan.process.send_signal(signal.SIGSTOP)
    alarms(page, "The loop is not responding")
    assert f"process {scan.process.pid}" in page.inner_text("#frozen")
    scan.process.send_signal(signal.SIGCONT)
    follows(page, scan)


def test_a_loop_that_hangs_is_an_alarm_though_its_server_answers(page, scan):
    follows(page, scan)
    os.mkfifo(pipe := shown_file(scan.files.live, 1))  # reading it hangs, as on a dead share
    alarms(page, "The loop is stuck")
    assert page.request.get(scan.address).ok
    pipe.write_text(json.dumps({"task": scan.message(1)["task"]}))
    follows(page, scan)


def test_a_jolt_and_a_delay_are_problems_with_their_times(page, scan):
    def problem(pattern):
        row = page.locator(".problems tr", has_text=re.compile(pattern)).first
        return row.locator("time").first.inner_text()

    scan.person.motion[4:, 1] += 2
    scan.scan(until=6)
    assert problem(r"head moved by \d\.\d\d mm at volume 5 \(limit 0.9 mm\)") == scan.arrival(5)
    alarms(page, "No volumes are arriving")  # after three repetition times, so the next is late
    follows(page, scan)
    assert problem(r"Volume 7 reached the loop [\d.]+ s late \(limit 4 s\)") == scan.arrival(7)
    expect(page.locator("#state")).not_to_have_class(re.compile("good"), **WAIT)
