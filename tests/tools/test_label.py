import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from overfly.errors import InputError
from overfly.flight.images import stored_images
from overfly.flight.recording import Recording
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.flights import classes_for
from overfly_export.learning.label_set import Answer, LabelSet
from overfly_hil.simulation import simulate
from overfly_hil.worlds import load_world
from overfly_tools.cli import run
from overfly_tools.label import cache
from overfly_tools.label.desk import Desk
from overfly_tools.label.server import PageServer
from overfly_tools.label.truth import Truth
from support.record import contents
from support.scenes import class_mission, write_world
from support.segmenters import CLASSES, COLOURS, own_model

MARKUP = "<img src=x onerror=alert(1)>&amp;"
SEEN_MS = 170
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Squares of 2 m, so that a pose error of 0.3 m would show in the answers."""
    folder = tmp_path_factory.mktemp("site")
    labels = np.random.default_rng(0).integers(3, size=(12, 16), dtype=np.uint8).repeat(10, 0).repeat(10, 1)
    world = load_world(write_world(folder / "world", COLOURS[labels], labels))
    mission = class_mission(own_model(folder))
    brief = mission.flight.model_copy(update={"budget_s": 90})
    simulate(mission.model_copy(update={"flight": brief}), world, folder / "flight")
    return folder


@pytest.fixture
def flight(site, tmp_path):
    return Path(shutil.copytree(site / "flight", tmp_path / "flight"))


def questions_of(site, folder, on_progress=lambda *_: None):
    images, model = stored_images(site / "flight")[:4], site / "own.onnx"
    return cache.cached_questions(folder, images, Segmenter.load(model), model, on_progress)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(site, flight):
    desk = Desk("flight", stored_images(flight), LabelSet.open(flight, (*CLASSES, MARKUP)))
    desk.questions = questions_of(site, site / "cache")
    with serving(PageServer(desk)) as server:
        yield server


def saved(flight):
    return [answer.label for answer in LabelSet.open(flight, (*CLASSES, MARKUP)).answers]


def ask(url, name="", move=None, **headers):
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc)) as connection:
        body = move and json.dumps(move)
        connection.request("POST" if move else "GET", address.path + name, body, {**JSON, **headers})
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.headers


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []


def seen(page, server, clicks):
    """Waits until the page has shown the server's question for long enough to be answered."""
    page.locator("#clicks").get_by_text(str(clicks), exact=True).wait_for()
    page.wait_for_selector(f"body[data-turn='{server.desk.state()['turn']}']")
    page.wait_for_timeout(SEEN_MS)


def test_keys_and_buttons_answer_undo_and_resume(page, server, flight):
    questions, server.desk.questions, server.desk.reading = server.desk.questions, None, (3, 4)
    page.goto(server.url)
    page.wait_for_selector("progress[value='3'][max='4']")
    server.desk.questions = questions
    seen(page, server, 0)
    first = questions.next([])
    assert page.inner_text("#place") == f"{first.image}, row {first.row}, column {first.column}"
    page.keyboard.down("h")
    centre = page.evaluate("[...near.getContext('2d').getImageData(360, 360, 1, 1).data.slice(0, 3)]")
    page.keyboard.up("h")
    rgb = next(image for image in stored_images(flight) if image.name == first.image).read()
    assert centre == pytest.approx(rgb[first.row, first.column].tolist(), abs=12)

    for key, clicks in (("3", 1), ("Space", 2), ("1", 3), ("u", 2)):
        page.keyboard.press(key)
        seen(page, server, clicks)
    page.get_by_text(MARKUP).click()
    seen(page, server, 3)
    assert saved(flight) == ["weed", None, MARKUP]
    assert LabelSet.open(flight, (*CLASSES, MARKUP)).answers[0] == (*first[:3], "weed", "person")
    assert page.locator("img").count() == 0

    place = page.inner_text("#place")
    page.reload()
    seen(page, server, 3)
    assert page.inner_text("#place") == place
    assert page.locator(".count").all_inner_texts() == ["0", "0", "1", "1"]


def test_keys_pressed_fast_or_held_label_only_what_was_seen(page, server, flight):
    page.goto(server.url)
    seen(page, server, 0)
    page.keyboard.down("1")
    for _ in range(3):
        seen(page, server, 1)
        page.keyboard.down("1")
    page.keyboard.up("1")
    page.evaluate(
        """() => {
          const press = (key) => dispatchEvent(new KeyboardEvent("keydown", { key }));
          new MutationObserver(() => press("3")).observe(document.body, { attributes: true });
          ["2", "3", "3"].forEach(press);
        }"""
    )
    seen(page, server, 2)
    assert saved(flight) == ["soil", "crop"]


class Elsewhere(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_page_can_neither_read_post_nor_frame_even_with_the_secret(page, server, flight):
    move = json.dumps({"turn": server.desk.state()["turn"], "action": "answer", "label": "weed"})
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Elsewhere)) as other:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        outcomes = page.evaluate(
            """async ([url, body, headers]) => {
              const added = (tag, src) => new Promise((onload, onerror) =>
                document.body.append(Object.assign(document.createElement(tag), { src, onload, onerror })));
              await added("iframe", url);
              return (await Promise.allSettled([
                fetch(url + "state"),
                fetch(url + "move", { method: "POST", body, headers }),
                fetch(url + "move", { method: "POST", body, mode: "no-cors" }),
                added("script", url + "page.js"),
              ])).map((outcome) => outcome.status);
            }""",
            [server.url, move, JSON],
        )
    assert outcomes == ["rejected"] * 4
    assert page.frames[1].locator("#near").count() == 0
    assert saved(flight) == []


def test_only_our_own_address_and_the_present_turn_count(server, flight):
    assert server.server_address[0] == "127.0.0.1"
    move = {"turn": server.desk.state()["turn"], "action": "answer", "label": "weed"}
    for headers in ({"Host": "field.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert ask(server.url, "state", **headers)[0] == ask(server.url, "move", move, **headers)[0] == 403
    assert ask(server.url.replace(server.token, "guess"), "move", move)[0] == 403
    assert ask(server.url, "move", move, **{"Content-Type": "text/plain"})[0] == 403
    assert ask(server.url, "../flight.json")[0] == 404
    assert ask(server.url, "move", {**move, "label": "cow"})[0] == 400
    assert ask(server.url, "move", {**move, "label": "w" * 5000})[0] == 413
    assert saved(flight) == []
    notes = [json.loads(ask(server.url, "move", move)[1])["note"] for _ in range(2)]
    assert [note.split(":")[0] for note in notes] == ["Saved", "Not saved"]
    assert saved(flight) == ["weed"]
    with pytest.raises(InputError, match="is in use"):
        PageServer(server.desk, server.server_port)


def test_the_command_serves_until_it_is_stopped(flight):
    command = [sys.executable, "-m", "overfly_tools.cli", "label", str(flight), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            url = child.stdout.readline().split()[-1]
            next(line for line in child.stderr if "Ctrl-C" in line)
            turn = json.loads(ask(url, "state")[1])["turn"]
            ask(url, "move", {"turn": turn, "action": "answer", "label": "crop"})
        finally:
            child.send_signal(signal.SIGTERM)
        assert "1 clicks in all: soil 0, crop 1" in child.stdout.read()
    assert child.returncode == 0


def test_questions_are_worked_out_once_and_again_if_the_cache_is_damaged(site, tmp_path):
    reads = []
    first = questions_of(site, tmp_path, lambda *read: reads.append(read)).next([])
    assert questions_of(site, tmp_path, lambda *read: reads.append(read)).next([]) == first
    assert reads == [(1, 4), (2, 4), (3, 4), (4, 4)]
    (tmp_path / cache.CACHE).write_bytes((tmp_path / cache.CACHE).read_bytes()[:-9])
    assert questions_of(site, tmp_path).next([]) == first


def test_a_cache_can_name_no_other_code(tmp_path):
    (tmp_path / "cache").write_bytes(pickle.dumps(print))
    with (tmp_path / "cache").open("rb") as file, pytest.raises(pickle.UnpicklingError):
        cache._OnlyQuestions(file).load()


def test_the_world_answers_for_what_the_picture_shows(site, flight):
    images = stored_images(flight)
    truth, right = Truth(load_world(site / "world"), Recording(flight), images, CLASSES), []
    for image in images:
        rgb = image.read()
        for row, column in np.random.default_rng(0).integers(rgb.shape[:2], size=(30, 2)):
            if label := truth.label(image.name, row, column):
                right.append(label == CLASSES[rgb[row, column].argmax()])
    assert len(right) > 100
    assert np.mean(right) > 0.95

    for _ in range(2):
        assert run(["label", str(flight), "--truth", str(site / "world"), "--clicks", "4"]) == 0
    answers = LabelSet.open(flight, CLASSES).answers
    assert len(set(answers)) == 8
    assert {answer.source for answer in answers} == {"truth"}


def test_images_go_out_and_masks_come_back_all_or_none(flight, tmp_path, capsys):
    out = tmp_path / "out"
    assert run(["label", str(flight), "--export", str(out), "--count", "2"]) == 0
    assert (out / "classes.txt").read_text().split() == list(CLASSES)
    one, two = (path.with_suffix(".png") for path in sorted(out.glob("*.jpg")))
    names = [f"{path.name[:6]}.jpg" for path in (one, two)]
    for path in (one, two):
        Image.new("L", (96, 64), 1).save(path)
    assert run(["label", str(flight), "--import", str(one), str(two)]) == 0

    before = contents(flight)
    Image.new("L", (96, 64), 2).save(one)
    Image.new("L", (48, 32), 2).save(two)
    assert run(["label", str(flight), "--import", str(out)]) == 2
    assert f"{two} is 48×32" in capsys.readouterr().err
    assert contents(flight) == before

    assert run(["label", str(flight), "--import", str(one), "--source", "model"]) == 0
    labels = LabelSet.open(flight, CLASSES)
    assert [labels.masks()[name].max() for name in names] == [2, 1]
    assert [labels.mask_sources[name] for name in names] == ["model", "person"]
    assert run(["label", str(flight), "--import", capsys.readouterr().out.split()[-1]]) == 0
    assert LabelSet.open(flight, CLASSES).masks()[names[0]].max() == 1


def test_labels_are_never_taken_for_another_flights_picture(flight, tmp_path, capsys):
    other, out = shutil.copytree(flight, tmp_path / "other flight"), tmp_path / "out"
    for path in other.glob("images/*.jpg"):
        with Image.open(path) as image:
            image.rotate(180).save(path)
    assert run(["label", str(other), "--export", str(out), "--count", "1"]) == 0
    assert f"label '{other}' --import" in capsys.readouterr().out
    (exported,) = out.glob("*.jpg")
    name, mask = f"{exported.name[:6]}.jpg", out / f"e97d4735-{exported.stem}_mask.png"
    Image.new("L", (96, 64), 1).save(mask)
    assert run(["label", str(other), "--import", str(mask)]) == 0
    for path in (mask, LabelSet.open(other, CLASSES).mask_path(name)):
        assert run(["label", str(flight), "--import", str(path)]) == 2
        assert f"another flight's {name}" in capsys.readouterr().err
    assert not (flight / "labels").exists()
    assert run(["label", str(flight), "--import", str(mask.rename(out / f"{name}.png"))]) == 0

    LabelSet.open(flight, CLASSES).add(Answer(name, 1, 2, "weed"))
    jpeg = (flight / "images" / name).read_bytes()
    (flight / "images" / name).write_bytes(jpeg[:2] + b"\xff\xfe\x00\x05tag" + jpeg[2:])
    assert saved(flight) == ["weed"]
    for line in (flight / "labels/labels.jsonl").read_bytes().splitlines():
        (other / "labels/labels.jsonl").write_bytes(line)
        with pytest.raises(InputError, match=f"labels another {name}"):
            LabelSet.open(other, CLASSES)


def test_a_site_may_have_classes_that_the_model_lacks(flight, tmp_path):
    Image.new("L", (96, 64), 0).save(mask := tmp_path / "000001.png")
    assert run(["label", str(flight), "--classes", "rock, Weed,pond", "--import", str(mask)]) == 0
    assert classes_for([Recording(flight)], CLASSES) == [*CLASSES, "rock"]
    for out, options, offered in (
        (tmp_path / "remembered", [], ["rock", "weed", "pond"]),
        (tmp_path / "changed", ["--classes", "soil,pond"], ["soil", "pond", "rock"]),
    ):
        assert run(["label", str(flight), "--export", str(out), "--count", "1", *options]) == 0
        assert (out / "classes.txt").read_text().split() == offered


def test_bad_requests_are_refused_and_write_nothing(site, flight, tmp_path, capsys):
    other, before = shutil.copytree(site / "world", tmp_path / "other"), contents(flight)
    for options, cause in (
        (["--export", site], "is in use"),
        (["--clicks", 3], "goes with --truth"),
        (["--export", "a", "--truth", "b"], "separate jobs"),
        (["--truth", other], "flew over world, not other"),
        (["--import", "a.png", "--source", "me"], "no source"),
        (["--classes", "rock, Rock"], "give 2 to 255 classes"),
        (["--classes", "a,b", "--import", "a.png"], "does not exist"),
        (["--model", "gone.onnx"], "gone.onnx"),
    ):
        assert run(["label", str(flight), *map(str, options)]) == 2
        assert cause in capsys.readouterr().err
    assert contents(flight) == before
