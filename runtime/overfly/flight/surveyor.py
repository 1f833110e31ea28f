"""Perception and planning as one deterministic unit: frames in, routes out.

It does no I/O and reads no clock, so the same calls in the same order give the same map and the same routes.
That is what makes a replay exact. One thread uses it at a time.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.flight.picker import Picker, Shot
from overfly.maps.candidates import Candidates
from overfly.maps.cover import CoverMap
from overfly.maps.gaussian import GaussianMap
from overfly.maps.interest import HotSpots, Objective
from overfly.maps.labels import LabelMap, as_look
from overfly.maps.points import PointMap, PointSpots
from overfly.maps.pooling import pool
from overfly.maps.survey_view import survey_view
from overfly.maps.view import View
from overfly.mission.airspace import Airspace
from overfly.mission.grid import Grid
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.planners.base import HandOver, Planner, Situation, Survey
from overfly.planners.motion import Motion
from overfly.planners.registry import LEARNED, PLANNERS
from overfly.sensing.camera import Camera, Pixels, Pose
from overfly.sensing.class_sensor import ClassSensor, ModelCard
from overfly.sensing.footprint import INSPECTION_BAND, cells_around, mark_inspected
from overfly.sensing.observation import ClassObservation, Look
from overfly.sensing.posed import PosedImage
from overfly.sensing.projection import place_reading, project
from overfly.sensing.scores import entropy
from overfly.sensing.segmenter import Segmenter


class Surveyor:
    def __init__(
        self,
        mission: Mission,
        site: Site,
        *,
        seed: int = 0,
        planner: Callable[[Survey], Planner] | None = None,
        card: ModelCard | None = None,
    ) -> None:
        """Given the `card` of a segmentation model, it does without the model, and takes only looks."""
        self.mission, self.site, self._seed = mission, site, seed
        self._make_planner = planner or PLANNERS[mission.planner]
        self._model = LEARNED[mission.planner](mission.model) if mission.planner in LEARNED else None
        self.provider: str | None = getattr(self._model, "provider", None)  # onnxruntime's, for a network
        self._planner: Planner | None = None
        self.notices: deque[str] = deque()  # for the pilot; another thread may take them
        self.camera = Camera.of(mission)
        self.motion = Motion(float(mission.flight.speed_mps))
        low_m, high_m = mission.flight.altitude_m
        self._map: GaussianMap | PointMap | CoverMap
        self._interest: Objective | CoverMap | LabelMap
        self._place: Callable[[Pixels, Camera, Pose, Grid, float], Look | None]
        self.labels: LabelMap | None = None  # these three only in a labels mission
        self.candidates: Candidates | None = None
        self.prior: ClassObservation | None = None  # what it started from
        self._judged: tuple[Look | None, float | None] = None, None
        if mission.sensor.model and not card:
            segmenter = Segmenter.load(mission.sensor.model)
            if mission.interest.labels == "novelty" and not segmenter.manifest.latents:
                raise InputError(
                    "interest.labels: novelty needs a model that knows what it was trained on; "
                    "use entropy, or a model from overfly train segmenter"
                )
            sensor = self._sensor = ClassSensor(segmenter, self.camera, traits=bool(mission.interest.labels))
            card, self._place, self.provider = sensor.card, sensor.observe, sensor.provider
        self.card, self.classes = card, card.classes if card else None
        if card:
            wanted = np.array(mission.interest.wanted(card.classes))
            self._map = self._interest = CoverMap(
                site.grid, site.inside, wanted, mission.interest.cover_share
            )
            self._picker = Picker(self.camera, low_m)  # it chooses as the recorder's does
            self._band_m = (low_m, min(high_m, max(low_m, card.heights_m()[1])))
            if mission.interest.labels:
                self.labels = self._interest = self._label_map()
                self.candidates = Candidates(self.labels, self.camera, low_m)
                self._band_m = (low_m, low_m)  # a score from higher up is of pictures that nobody will label
        elif mission.sensor.kind == "point":
            self._map = PointMap(site.grid, site.inside, self.camera, low_m)
            self._interest, self._place = PointSpots(mission.interest, self._map), place_reading
            self._band_m = (low_m, low_m)  # from higher up it would see no more
        else:
            self._map = GaussianMap(site.grid, site.inside, self.camera.focal_px)
            self._interest, self._place = HotSpots(mission.interest, self._map), project
            self._band_m = (low_m, high_m)
        self.sign = self._interest.sign
        self.seen_from_m = self._map.seen_from_m
        self.inspected_s = np.full(site.grid.shape, np.inf)

    def task(self, airspace: Airspace) -> Survey:
        task = Survey.of(self.site.field, airspace, self.camera, self.motion, self._band_m, self._seed)
        return replace(task, model=self._model)

    def begin(self, airspace: Airspace) -> None:
        """Start planning afresh within `airspace`. The map is kept."""
        self._task = self.task(airspace)
        self._planner = self._make_planner(self._task)

    def observe(self, image: Pixels, pose: Pose, time_s: float) -> Look | None:
        """`pose` is the camera's own."""
        return self._place(image, self.camera, pose, self.site.grid, time_s)

    def fuse(self, look: Look) -> None:
        if isinstance(look, ClassObservation):
            self._class_map.fuse(look)
            if self.labels:
                self.worth(look)
                if look.pose.height_m <= INSPECTION_BAND[1] * self._band_m[0]:  # the way home is higher
                    self.labels.fuse(look)
            elif kept := self._picker.offer(Shot(look.time_s, look.pose, look.cover)):
                row, column, _, _ = cells_around(self.site.grid, self.camera, kept.pose)
                self._class_map.scores.count_image(row, column, kept.image > 127)
        else:
            assert not isinstance(self._map, CoverMap)
            self._map.fuse(look)
        low_m = self.mission.flight.altitude_m[0]
        mark_inspected(self.inspected_s, self.site.grid, self.camera, look.pose, low_m, look.time_s)

    def worth(self, look: Look) -> float | None:
        """What the frame is worth, if it becomes a candidate. It is judged once, however often asked."""
        if self.candidates and isinstance(look, ClassObservation) and look is not self._judged[0]:
            self._judged = look, self.candidates.offer(look)
        return self._judged[1]

    def recall(self, images: Iterable[PosedImage], trained: Collection[str] = ()) -> None:
        """Start from what the present model makes of stored images, of which it learnt from `trained`."""
        self.start_from_bands(self.map_images(images, trained))

    def map_images(self, images: Iterable[PosedImage], trained: Collection[str]) -> Floats:
        """The bands of a `LabelMap` of these images alone. Those from higher up count only if trained on."""
        labels, highest_m = self._label_map(), INSPECTION_BAND[1] * self.mission.flight.altitude_m[0]
        images = list(images)
        if not any(image.pose.height_m <= highest_m for image in images):
            highest_m = math.inf
        for image in images:
            if image.pose.height_m <= highest_m or image.name in trained:
                look = self._sensor.observe(image.read(), image.camera, image.pose, self.site.grid, 0.0)
                if look and look.traits is not None:
                    labels.fuse(look)
                    if image.name in trained:
                        labels.hold(look)
        return labels.bands()

    def start_from_bands(self, bands: Floats) -> None:
        low_m = self.mission.flight.altitude_m[0]
        self.start_from(as_look(bands, low_m, self._sensor.confusion(low_m)))

    def start_from(self, prior: ClassObservation) -> None:
        """Once, before any frame. That ground counts as seen, but not as flown."""
        assert self.labels
        assert self.prior is None
        self.prior = prior
        self._class_map.fuse(prior)
        self.labels.fuse(prior)

    def _label_map(self) -> LabelMap:
        score = self.mission.interest.labels
        assert self.classes
        assert score, "only a labels mission has one"
        footprint_m2 = math.prod(self.camera.footprint_m(self.mission.flight.altitude_m[0]))
        return LabelMap(self.site.grid, self.site.inside, len(self.classes), score, footprint_m2)

    def plan(self, situation: Situation) -> Floats:
        assert self._planner is not None, "begin() comes first"
        view = self.view()
        try:
            return self._planner.plan(view, situation)
        except HandOver as reason:
            self.notices.append(f"{reason}, now on route")
            self._planner = PLANNERS["route"](self._task)
            return self._planner.plan(view, replace(situation, ahead=situation.ahead[: situation.committed]))

    def view(self) -> View:
        """Good until the next frame is fused."""
        return survey_view(
            self.site.grid,
            self.site.inside,
            self.chance(),
            self.seen_from_m,
            np.isfinite(self.inspected_s),
            self.camera,
            self.mission.flight.altitude_m[0],
            self._uncertainty,
        )

    def estimate(self) -> tuple[Floats, Floats]:
        """The mean and its standard deviation, or the likeliest class and its probability."""
        return self._map.estimate()

    def class_probabilities(self) -> Floats:
        """[class, row, column]."""
        return self._class_map.probabilities()

    def cover(self) -> Floats:
        """The share of each cell that the wanted classes cover; NaN where unseen."""
        return self._class_map.cover()

    def layers(self) -> dict[str, Floats]:
        """The "uncertainty", "novelty", "hits" and "training" count of each cell."""
        layers = self._class_map.scores.by_name()
        return {**layers, "training": self.labels.training.astype(np.float32)} if self.labels else layers

    @property
    def _class_map(self) -> CoverMap:
        assert isinstance(self._map, CoverMap), "only a segmentation sensor maps classes"
        return self._map

    def _uncertainty(self) -> Floats:
        if self.classes:
            return np.asarray(np.exp(entropy(self.class_probabilities())) * self.site.inside)
        return np.nan_to_num(self.estimate()[1] ** 2)

    def threshold(self) -> float:
        return self._interest.threshold()

    def chance(self) -> Floats:
        return self._interest.chance()

    def warm_up(self) -> None:
        """Rehearse on a small field of noise, so that nothing is compiled or loaded in flight."""
        low_m = float(self.mission.flight.altitude_m[0])
        side_m = max(6 * self.camera.footprint_m(low_m)[0], 20.0)
        field = shapely.box(0, 0, side_m, side_m)
        grid = Grid.covering(field.bounds, side_m / 30)
        site = Site(self.site.frame, field, field, shapely.Polygon(), grid, np.ones(grid.shape, bool), None)
        rehearsal = Surveyor(self.mission, site, planner=self._make_planner, card=self.card)
        pose = Pose(side_m / 2, side_m / 2, low_m)
        rng, size = np.random.default_rng(0), (self.camera.height_px, self.camera.width_px)
        image: Pixels = (
            rng.integers(1, 256, (*size, 3), np.uint8) if self.card else rng.random(size, np.float32)
        )
        rehearsal._place = self._place
        look = rehearsal.observe(image, pose, 0.0)
        assert look is not None
        rehearsal.fuse(look)
        rehearsal.estimate()
        pool(site.inside, 2)

        # Once with the field unseen, and once with it seen and uneven: a planner may treat them differently.
        task, unseen = rehearsal.task(Airspace(site, pose[:2])), rehearsal.view()
        striped = (np.indices(grid.shape)[0] < 5).astype(np.float32)
        makers = [PLANNERS.get(self.mission.planner, self._make_planner)]
        if self.mission.planner in LEARNED:  # it may hand over
            makers.append(PLANNERS["route"])
        situation = Situation(np.array(pose[:3]), np.empty((0, 3)), 0, 3600.0)
        for make, view in product(makers, (unseen, replace(unseen, chance=striped, seen=site.inside))):
            with suppress(HandOver):
                self.motion.times(make(task).plan(view, situation))
