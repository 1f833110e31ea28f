"""Frames over sloping ground, against rays that are traced to the plane one by one."""

import numpy as np
import pytest

from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import mark_inspected
from overfly.sensing.observation import ClassObservation, read_look
from overfly.sensing.projection import project

CAMERA, GRID = Camera(160, 120, 60), Grid(-50, -50, 1.0, 100, 100)
POSE = Pose(3, -2, 52, 0.1, -0.2, 0.7).over(12, 0.25, -0.1)


def traced():
    """[(x, y), row, column]: where each pixel's ray meets the plane."""
    row, column = np.mgrid[:120, :160]
    ray = np.array([column - 79.5, row - 59.5, np.full(row.shape, CAMERA.focal_px)])
    east, north, up = np.tensordot(POSE.rotation(), ray, 1)
    reach = 40 / (0.25 * east - 0.1 * north - up)
    return np.array([3 + reach * east, -2 + reach * north])


@pytest.mark.parametrize("axis", [0, 1])
def test_each_pixel_lands_in_the_cell_that_it_shows(axis):
    def miss_m(pose):
        look = project(traced()[axis], CAMERA, pose, GRID, 0.0)
        rows, columns = np.nonzero(look.cover == 255)
        centres = np.broadcast_to(GRID.centres()[axis], GRID.shape)[rows + look.row, columns + look.column]
        return np.abs(look.value[rows, columns] - centres).max()

    assert miss_m(POSE) < 0.3  # a pixel's width
    assert miss_m(Pose(*POSE[:6])) > 3


def test_the_cells_in_view_are_those_that_are_inspected():
    first_s = np.full(GRID.shape, np.inf)
    mark_inspected(first_s, GRID, CAMERA, POSE, 40, 1.0)
    hit = np.zeros(GRID.shape, bool)
    columns, rows = np.floor(traced() + 50).astype(int)
    hit[rows, columns] = True
    assert not (np.isfinite(first_s) & ~hit).any()
    assert np.isfinite(first_s).sum() > 0.92 * hit.sum()


@pytest.mark.parametrize("pose", [POSE, Pose(*POSE[:6])])
def test_a_stored_look_keeps_its_plane(pose):
    values = project(traced()[0], CAMERA, pose, GRID, 0.0)
    means, cover = np.full((4, 2, 2), 0.5, np.float32), np.ones((2, 2), np.uint8)
    classes = ClassObservation.of(0.0, pose, 0, 0, means, cover, np.eye(2))
    assert read_look(values.to_bytes()).pose == read_look(classes.to_bytes()).pose == pose
    assert read_look(classes.to_bytes()).traits is None
