"""The fields and missions of `overfly demo`. `overfly label --truth demo` generates the same crop again."""

DEMO_AREA_M2 = 80_000
DEMO_MISSION = {
    "interest": {"above": 28},
    "sensor": {"fov_deg": 60, "pixels": [320, 256]},
    "flight": {"altitude_m": [10, 80], "budget_s": 1200},
}
WEEDS_AREA_M2 = 40_000
WEEDS_MISSION = {
    "interest": {"classes": ["weed"]},
    "sensor": {"kind": "segmentation", "model": "weeds", "fov_deg": 60, "pixels": [400, 320], "rate_hz": 2},
    "flight": {"altitude_m": [10, 40], "budget_s": 900},
}
