"""How much disk a flight is likely to fill. If it needs more, it comes home early, so this is no bound."""

import math

from overfly.mission.site import Site
from overfly.mission.spec import Mission

LONGEST_S = 3600.0  # no battery lasts as long as some budgets
LINK_BYTES_PER_S = 5000
CELL_BYTES = 5
OUTPUT_CELL_BYTES = 40
GREY_PIXEL_BYTES, COLOUR_PIXEL_BYTES = 0.3, 0.8
IMAGE_STEP = 0.6  # of the footprint's length


def disk_need_mb(mission: Mission, site: Site) -> float:
    sensor, flight, cells = mission.sensor, mission.flight, math.prod(site.grid.shape)
    low_m, high_m = flight.altitude_m
    rate = float(LINK_BYTES_PER_S)
    if sensor.kind != "point" and sensor.pixels:
        in_view = math.prod(sensor.footprint_m(math.sqrt(low_m * high_m))) / site.grid.cell_m**2
        images_hz = min(sensor.rate_hz, flight.speed_mps / (IMAGE_STEP * sensor.footprint_m(low_m)[1]))
        pixel_bytes = COLOUR_PIXEL_BYTES if sensor.kind == "segmentation" else GREY_PIXEL_BYTES
        rate += sensor.rate_hz * CELL_BYTES * min(in_view, cells)
        rate += images_hz * pixel_bytes * math.prod(sensor.pixels)
    return (rate * min(flight.budget_s, LONGEST_S) + OUTPUT_CELL_BYTES * cells) / 1e6
