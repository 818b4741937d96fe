"""The page of `psjax open`, in Chromium and over plain HTTP, on the demo's footage."""

import base64
import contextlib
import http.client
import json
import shutil
import signal
import socket
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from input_pipeline.media.images import encode
from psjax import InputError
from psjax.inference.indexing import build_index
from psjax.inference.page import answers
from psjax.inference.page.server import MAX_PHOTO_BYTES, PageServer
from psjax.inference.people import people
from psjax.inference.searching import search
from psjax.inference.upkeep import forget
from tests.support.helpers import finish, start_python
from tests.support.indexed_site import (
    AWKWARD,
    site,  # noqa: F401
)
from tests.support.stand_ins import RED, SeesBlocks, film, standing_in

QUIET = "gpu quic background-networking component-update sync"
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def serving(index):
    server = PageServer(index)
    (thread := threading.Thread(target=server.run)).start()
    try:
        yield server.address
    finally:
        server.close()
        thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    """Fails on an error in a script, an alert, or a request to anywhere else."""
    faults, page = [], browser.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:", "blob:")) or faults.append(r.url))
    yield page
    page.close()
    assert not faults


def expect_hits(page, hits):
    expect(page.locator("#found .card .rank > span")).to_contain_text([f"{hit.similarity:.2f}"[:3] for hit in hits])
    for name, hit in zip(page.locator("#found .card .name").all(), hits, strict=True):
        expect(name).to_have_attribute("title", f"{hit.source} ({hit.id})")


def test_browsing_playing_and_refining_by_keyboard_and_saving_the_report(site, page):
    def press(locator):
        locator.focus()
        page.keyboard.press("Enter")

    everyone = people(site.index)
    with serving(site.index) as address:
        page.goto(address)
        expect(page.locator("#people .card")).to_have_count(len(everyone))
        expect(page.locator("#people img").first).to_have_js_property("naturalHeight", 192)
        for _ in range(5):  # past the three views and the photo button
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#person .card")).to_have_count(len(everyone[0].sightings))
        longest = max(everyone[0].sightings, key=lambda each: each.detections)
        press(page.locator("#person .shots").first)
        expect(page.get_by_label("Frame", exact=True)).not_to_have_value("0")
        page.get_by_label("Frame", exact=True).press("End")
        expect(page.locator("dialog output")).to_have_text(f"0:{longest.end_seconds:04.1f}")
        page.keyboard.press("Escape")

        press(page.get_by_text("More like this").first)
        expect_hits(page, first := search(site.index, like=longest.id, top=12))
        expect(page.locator("#verdict")).to_contain_text("out:")
        press(page.get_by_label("Reject hit 2", exact=True))
        expect_hits(page, search(site.index, like=longest.id, unlike=first[1].id, top=12))
        expect(page.get_by_label("Reject hit 2", exact=True)).to_be_focused()
        press(page.get_by_label("Accept hit 1", exact=True))
        asked = {"like": [longest.id, first[0].id], "unlike": first[1].id, "top": 12}
        expect_hits(page, search(site.index, **asked))
        page.get_by_label("Other cameras only").press("Space")
        expect_hits(page, last := search(site.index, **asked, other_cameras=True))
        with page.expect_download() as download:
            press(page.get_by_text("Save report"))
        report = download.value.path().read_text()
        assert all(f'<section id="{hit.id}">' in report for hit in last) and "Someone else" in report
        page.get_by_label("From").fill("soon")
        page.keyboard.press("Enter")
        expect(page.locator("#found [role=alert]")).to_contain_text("not a time")
        page.set_viewport_size({"width": 360, "height": 700})
        page.get_by_label("From").fill("")
        page.keyboard.press("Enter")
        expect_hits(page, last)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_choosing_someone_in_the_footage_or_in_a_dropped_photo(site, page):
    (scene, image), video = site.frames["yard.mp4", 10], site.footage / "yard.mp4"
    index = answers.Index(site.index)
    with serving(site.index) as address:
        page.goto(f"{address}#search")
        expect(page.get_by_text("Whom are you looking for?")).to_be_visible()
        page.get_by_role("link", name="Footage", exact=True).click()
        expect(page.locator("#reel option")).to_have_text(
            ["gate.mp4 (0:08)", "yard.mp4 (0:08)", f"{AWKWARD} (1 still)"]
        )
        page.locator("#reel").select_option(index=2)
        expect(page.locator("#footage-hint")).to_contain_text(f"{AWKWARD}/a.png")
        page.locator("#reel").select_option(index=1)
        for _ in range(6):
            page.get_by_label("Position").press("ArrowRight")
        expect(page.locator("#frame")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#frame button")).to_have_count(len(scene.boxes))
        page.locator("#frame button").nth(3).press("Enter")
        expect_hits(page, search(index, like=search(index, video, at=2, person=4)[0].id, top=12))

        page.go_back()
        stage = page.locator("#frame .stage").bounding_box()
        page.mouse.move(stage["x"] + stage["width"] / 4, stage["y"] + stage["height"] / 4)
        page.mouse.down()
        page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] * 3 / 4)
        with page.expect_response("**/api/search") as answer:
            page.mouse.up()
        (view,) = answer.value.request.post_data_json["views"]
        assert view["box"] == pytest.approx([80, 48, 160, 144], abs=1)
        expect_hits(page, search(index, video, view["box"], at=2, top=12))

        page.evaluate(
            """([name, data]) => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
                document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
            }""",
            [AWKWARD, base64.b64encode(encode(image, ".png")).decode()],
        )
        expect(page.locator("#dialog-title")).to_have_text(AWKWARD)
        page.locator("dialog button.box").first.press("Enter")
        expect_hits(page, search(index, image, person=1, top=12))
        page.set_input_files("#photo-file", {"name": "notes.png", "mimeType": "image/png", "buffer": b"text"})
        expect(page.locator("dialog [role=alert]")).to_contain_text("notes.png is not an image")


def test_the_page_says_when_it_is_busy_empty_or_cut_off(site, page, tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_REOPENING_SHARE", 1e-9)  # forgetting does not wait for that
    index, held = shutil.copytree(site.index, tmp_path / "index"), []
    with serving(index) as address:
        page.route("**/api/people", lambda route: held.append(route), times=1)
        with page.expect_request("**/api/people"):
            page.goto(address)
        expect(page.get_by_text("Grouping sightings")).to_be_visible()
        held[0].continue_()
        expect(page.locator("#people .card").first).to_be_visible()
        monkeypatch.setattr(answers.Source, "is_at_hand", False)
        page.locator("#people .card").first.click()
        page.locator("#person .shots").first.click()
        expect(page.locator("dialog [role=alert]")).to_contain_text("psjax relocate")
        expect(page.locator("#person").get_by_text("No picture").first).to_be_attached()
        forget(index, [site.footage])
        page.goto(address)
        expect(page.get_by_text("Nobody is in this index")).to_be_visible()
    page.get_by_role("link", name="People").click()
    expect(page.locator("#people [role=alert]")).to_contain_text("not answering")


def test_the_page_shows_and_searches_clock_times(page, tmp_path, monkeypatch):
    standing_in(monkeypatch, {"run": SeesBlocks()})
    for name, left in (("gate_20240301-235957", 10), ("gate_20240302-000000", 46), ("yard_20240302-000010", 10)):
        film(tmp_path / f"cams/{name}.mp4", [(RED, left, 4)])
    build_index("run", [tmp_path / "cams"], tmp_path / "index", time_zone="Asia/Tokyo")
    with serving(tmp_path / "index") as address:
        page.goto(f"{address}#footage/videos/3/0")
        expect(page.locator("#footage-hint")).to_contain_text("2024-03-02 00:00:10.0")
        page.locator("#frame button").press("Enter")
        expect(page.locator("#found .card")).to_contain_text(["2024-03-01 23:59:57 \u2013 2024-03-02 00:00:02"])
        expect(page.locator("#found .lane")).to_have_count(2)
        page.get_by_role("textbox", name="From").fill("2024-03-02 00:00:05")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text("No sighting")


def fetch(address, path, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def test_the_server_refuses_all_but_its_own_page(site):
    with serving(site.index) as address:
        root, as_json = urlsplit(address).path, {"Content-Type": "application/json"}
        status, _, headers = fetch(address, f"{root}crops/s2t0.jpg")
        assert (status, headers["Cache-Control"]) == (200, "no-store")
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        for path in ("/", "/api/index", "/static/main.js", f"{root[:-2]}/api/index", "/%C3%A9/"):
            assert fetch(address, path)[0] == 403
        for path in ("", "api/index", "static/main.js"):
            assert fetch(address, root + path, Host="example.org")[0] == 400
        for path in ("static/../server.py", "static/%2e%2e/server.py", f"crops/{site.footage}/gate.mp4"):
            assert fetch(address, root + path)[0] in (308, 404)
        for path in (
            "api/videos/99",
            "api/videos/2?at=x",
            "api/people/0",
            "api/stills/0?at=9",
            "api/clips/s2t999",
            f"api/videos/{10**30}",
        ):
            assert fetch(address, root + path)[0] == 400, path
        for asked in (
            [],
            {"views": [{"source": str(site.footage / "gate.mp4")}]},
            {"views": [{"photo": "x"}]},
            {"views": [{"source": 2}]},
            {},
        ):
            assert fetch(address, f"{root}api/search", json.dumps(asked), **as_json)[0] == 400
        assert fetch(address, f"{root}api/photos", b"", **{"Content-Length": str(MAX_PHOTO_BYTES + 1)})[0] == 413
        with pytest.raises(InputError, match="cannot be used"):
            PageServer(site.index, urlsplit(address).port)


def test_the_command_prints_its_address_listens_on_loopback_and_stops(site):
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    process = start_python("-c", f"{heeding}; import psjax.cli; exit(psjax.cli.main())", "open", site.index)
    try:
        address = next(line.strip() for line in process.stdout if line.startswith("http"))
        assert fetch(address, urlsplit(address).path)[0] == 200
        with socket.socket() as other:  # this would fail if it had taken the port on every address
            other.bind(("127.0.0.2", urlsplit(address).port))
    finally:
        process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process)
