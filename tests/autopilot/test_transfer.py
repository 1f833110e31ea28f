"""Mission transfers against the built-in autopilot, over a link that loses and repeats packets."""

import random

import pytest
import shapely

from overfly.autopilot.items import FENCE, MISSION, Fence, Item
from overfly.autopilot.link import Link
from overfly.autopilot.transfer import Status
from overfly_hil.autopilot import BuiltinAutopilot
from support.mission import FRAME


def place(command, x, y, **fields):
    lat_deg, lon_deg = FRAME.to_latlon(x, y)
    return Item(6, command, x=round(lat_deg * 1e7), y=round(lon_deg * 1e7), **fields)


def waypoints(count, y=0):
    return [place(16, 10 * i, y, z=10.0) for i in range(count)]


class Pair:
    def __init__(self, seed=0):
        self.autopilot = BuiltinAutopilot(FRAME.lat_deg, FRAME.lon_deg)
        self.link = Link(FRAME, lambda: self.autopilot.time_s)
        self.loss, self._chance = 0.0, random.Random(seed).random
        self.run(lambda: self.autopilot.time_s > 5)

    def run(self, until):
        while not until():
            self.link.receive(self._spoil(self.autopilot.advance(self.autopilot.time_s + 0.05)))
            self.link.tick()
            while self.link.outgoing:
                self.autopilot.receive(self._spoil(self.link.outgoing.pop(0)))

    def upload(self, items):
        upload = self.link.upload(items)
        while upload.status is Status.RUNNING:
            self.run(lambda: upload.awaiting_commit or upload.status is not Status.RUNNING)
            if upload.status is Status.RUNNING:
                upload.commit(self.autopilot.time_s)
        return upload

    def download(self, kind=MISSION):
        download = self.link.download(kind)
        self.run(lambda: download.status is not Status.RUNNING)
        return download

    def _spoil(self, data):
        return b"" if self._chance() < self.loss else data * (1 + (self._chance() < self.loss))


def places(items):
    return [(item.x, item.y) for item in items]


@pytest.mark.parametrize("seed", range(8))
def test_a_mission_survives_a_bad_link_both_ways(seed):
    pair = Pair(seed)
    pair.loss = 0.2
    upload, download = pair.upload(waypoints(9)), pair.download()
    assert upload.status is download.status is Status.DONE
    assert places(download.items) == places(waypoints(9))
    assert upload.opaque_id == download.opaque_id != 0


@pytest.mark.parametrize("cancel_is_lost", [False, True])
def test_an_upload_given_up_before_its_last_item_leaves_the_old_mission(cancel_is_lost):
    pair = Pair()
    pair.upload(waypoints(3))
    upload = pair.link.upload(waypoints(5, y=20))
    pair.run(lambda: upload.awaiting_commit)
    upload.cancel()
    if cancel_is_lost:
        pair.link.outgoing.clear()
    assert places(pair.download().items) == places(waypoints(3))
    pair.upload(waypoints(7, y=40))
    assert places(pair.download().items) == places(waypoints(7, y=40))


def test_a_transfer_on_a_dead_link_fails():
    pair = Pair()
    pair.loss = 1
    assert pair.upload(waypoints(3)).status is Status.FAILED


def test_no_fence_allows_everything():
    download = Pair().download(FENCE)
    assert download.status is Status.DONE
    assert Fence.of(download.items, FRAME).allowed() is None


def test_a_fence_is_inside_every_inclusion_and_outside_every_exclusion():
    square = [place(5001, x, y, param1=4) for x, y in ((0, 0), (100, 0), (100, 100), (0, 100))]
    allowed = Fence.of([*square, place(5004, 30, 30, param1=10)], FRAME).within((0, 0), 120).allowed()
    inside = shapely.contains_xy(allowed, [50, -1, 30, 39.9, 95], [50, 50, 30, 30, 95])
    assert inside.tolist() == [True, False, False, False, False]
