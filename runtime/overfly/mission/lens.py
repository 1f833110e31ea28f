"""A calibrated lens: where each ray lands in the picture, and the ideal pinhole picture that it can fill.

A ray is (x, y, 1) in the camera's axes. The models are OpenCV's, written out so that loading a mission needs
no OpenCV. Their polynomials turn back beyond the view that they were fitted to, and rays out there would land
in the picture a second time, so those count as unseen.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from overfly.mission.sections import Number, PixelCount, Section

Rays = NDArray[Any]

WIDEST_DEG = 120.0  # beyond it a pinhole spends most of its pixels on ground that is seen at a slant
MOST_STRETCH = 1.25  # between fx and fy; analogue video reaches 1.19
AGAIN = "calibrate again, with the board tilted and in every corner"


class Lens(Section):
    pixels: tuple[PixelCount, PixelCount]
    fx: Annotated[Number, Field(gt=0, le=1e7)]
    fy: Annotated[Number, Field(gt=0, le=1e7)]
    cx: Number
    cy: Number
    skew: Number = 0.0
    model: Literal["radtan", "fisheye"] = "radtan"
    distortion: tuple[Annotated[Number, Field(ge=-1e9, le=1e9)], ...] = ()  # in OpenCV's order

    @classmethod
    def ideal(cls, pixels: tuple[int, int], fov_deg: float) -> "Lens":
        f = pixels[0] / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(pixels=pixels, fx=f, fy=f, cx=(pixels[0] - 1) / 2, cy=(pixels[1] - 1) / 2)

    @model_validator(mode="after")
    def _plausible(self) -> "Lens":
        width, height = self.pixels
        if any(self.distortion[4 if self.model == "fisheye" else 12 :]):
            raise ValueError(
                f"{len(self.distortion)} distortion coefficients are too many; "
                "calibrate with up to 12, or 4 for a fisheye"
            )
        if max(self.fx / self.fy, self.fy / self.fx) > MOST_STRETCH:
            raise ValueError(
                f"the focal lengths fx {self.fx:.1f} and fy {self.fy:.1f} are implausible, "
                f"since a camera's are nearly equal; {AGAIN}"
            )
        if max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5)) > 0.2:
            raise ValueError(
                f"the centre ({self.cx:.0f}, {self.cy:.0f}) is implausible for a {width}×{height} picture; "
                f"check that size, or {AGAIN}"
            )
        half = width / 2 / self.fx
        view_deg = 2 * math.degrees(half if self.model == "fisheye" else math.atan(half))
        if not 1.99 < view_deg < (400 if self.model == "fisheye" else 150.01):
            raise ValueError(
                f"the focal length {self.fx:g} is implausible, since it makes the view {view_deg:.0f}° wide; "
                f"give it in pixels, or {AGAIN}"
            )
        reach = self._reach()
        if reach < 1 and reach * self._gain(np.array(reach**2)) < 0.8 * min(half, height / 2 / self.fy):
            raise ValueError(f"the distortion is implausible, since it folds the picture over; {AGAIN}")
        return self

    def _gain(self, r2: Rays) -> Rays:
        """What the distance from the axis is multiplied by, from its square."""
        k = (*self.distortion, *[0.0] * 8)
        if self.model == "fisheye":
            r = np.sqrt(np.maximum(r2, 1e-12))
            t2 = np.arctan(r) ** 2
            return np.sqrt(t2) / r * (1 + t2 * (k[0] + t2 * (k[1] + t2 * (k[2] + t2 * k[3]))))
        return (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])))

    def _reach(self) -> float:
        """How far from the axis rays go before the model turns back."""
        r = np.tan(np.linspace(0, math.radians(89), 2000))
        with np.errstate(all="ignore"):
            rising = np.diff(r * self._gain(r * r)) > 0
        return float(r[-1] if rising.all() else r[rising.argmin()])

    def project(self, x: Rays, y: Rays) -> tuple[Rays, Rays, NDArray[np.bool_]]:
        """Each ray's column and row, and whether the camera sees it."""
        r2 = x * x + y * y
        gain = self._gain(r2)
        u, v = x * gain, y * gain
        if self.model == "radtan":
            _, _, p1, p2, _, _, _, _, s1, s2, s3, s4 = (*self.distortion, *[0.0] * 12)[:12]
            u = u + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2)
            v = v + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4)
        column, row = self.fx * u + self.skew * v + self.cx, self.fy * v + self.cy
        width, height = self.pixels
        inside = (abs(column + 0.5 - width / 2) <= width / 2) & (abs(row + 0.5 - height / 2) <= height / 2)
        return column, row, inside & (r2 <= self._reach() ** 2)

    def resized(self, pixels: tuple[int, int]) -> "Lens":
        """The same view at another resolution."""
        across, down = pixels[0] / self.pixels[0], pixels[1] / self.pixels[1]
        if abs(across / down - 1) > 0.01:
            raise ValueError(
                f"the calibration is for {self.pixels[0]}×{self.pixels[1]}, and {pixels[0]}×{pixels[1]} has "
                "another shape, so it shows another view; remove sensor.pixels, or calibrate at that size"
            )
        focal = {"fx": self.fx * across, "fy": self.fy * down, "skew": self.skew * across}
        centre = {"cx": (self.cx + 0.5) * across - 0.5, "cy": (self.cy + 0.5) * down - 0.5}
        return self.model_copy(update={"pixels": pixels, **focal, **centre})

    def pinhole(self, widest_deg: float | None = None) -> tuple[tuple[int, int], float]:
        """The size and focal length of the largest picture about the axis in which every pixel is seen.

        It is as sharp as the camera's centre, unless that would take more pixels than the camera has.
        """
        width, height = self.pixels
        limit = math.tan(math.radians(WIDEST_DEG) / 2)
        limit_x = min(limit, math.tan(math.radians(widest_deg or WIDEST_DEG) / 2))
        shapes = (height / self.fy) / (width / self.fx) * np.geomspace(0.5, 2, 141)
        side, ones = np.linspace(-1, 1, 33), np.ones(33)
        x, y = np.r_[side, side, ones, -ones], np.r_[ones, -ones, side, side]
        fits, fails = np.zeros_like(shapes), np.minimum(limit_x, limit / shapes)
        for _ in range(24):
            tried = (fits + fails) / 2
            seen = self.project(np.outer(tried, x), np.outer(tried * shapes, y))[2].all(axis=1)
            fits, fails = np.where(seen, tried, fits), np.where(seen, fails, tried)
        best = np.argmax(fits**2 * shapes)
        across, along = 2 * float(fits[best]), 2 * float(fits[best] * shapes[best])
        f = min(math.sqrt(self.fx * self.fy), math.sqrt(width * height / (across * along)))
        return (max(8, int(across * f + 0.01)), max(8, int(along * f + 0.01))), f
