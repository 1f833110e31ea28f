"""From a camera's pixels to the survey's value: a temperature, an index of vegetation, or one band.

A thermal camera that is not in its temperature-linear mode still gives 16 bits, and nothing in the picture
says so. But its counts then work out at temperatures that no ground has, and that is how it is caught.
"""

import cv2
import numpy as np

from overfly.errors import InputError
from overfly.mission.spec_sensor import Sensor
from overfly.sensing.camera import Pixels

COLDEST_C = -40.0
HOTTEST_AT_START_C, HOTTEST_C = 100.0, 1000.0  # of a picture's median; later, a fire may fill the view
WITH_TELEMETRY = {(80, 63): 3, (160, 122): 2, (320, 258): 2, (640, 514): 2}  # Leptons and Bosons: the rows
LEPTON_WIDTHS = (80, 160)
STATUS_WORD, FFC_BITS, FFC_RUNNING = 3, 0b110000, 0b100000  # in a Lepton's first row of telemetry


def cropped(image: Pixels, sensor: Sensor) -> Pixels:
    top, bottom = sensor.crop_rows
    return image[top : len(image) - bottom]


def check(image: Pixels, sensor: Sensor, name: str) -> None:
    """Raises unless pictures of this size and kind give what the mission asks for."""
    size, channels = image.shape[1::-1], image.shape[2] if image.ndim == 3 else 1
    width, height = sensor.delivered_pixels
    gives, rows = f"the camera {name} gives", WITH_TELEMETRY.get(size) if sensor.value == "celsius" else None
    if rows and not any(sensor.crop_rows):
        raise InputError(
            f"{gives} {size[0]}×{size[1]}, of which {rows} rows are telemetry: set sensor.pixels to "
            f"[{size[0]}, {size[1] - rows}], and sensor.crop_rows to [0, {rows}], "
            f"or to [{rows}, 0] if they come first"
        )
    if size != (width, height):
        less = ", less the rows of sensor.crop_rows" if any(sensor.crop_rows) else ""
        raise InputError(
            f"{gives} {size[0]}×{size[1]}, not {width}×{height}: set sensor.pixels to that{less}"
        )
    if sensor.kind == "segmentation" and (channels not in (3, 4) or image.dtype != np.uint8):
        raise InputError(f"{gives} no 8-bit colour: choose another with sensor.source")
    if sensor.value == "celsius" and (channels != 1 or image.dtype not in (np.uint16, np.float32)):
        raise InputError(
            f"{gives} a picture for viewing, which holds no temperatures: switch it to 16-bit "
            "radiometric output (Y16, or TIFF files), or set sensor.value: grey"
        )
    if sensor.bands_used and channels <= max(map(sensor.bands.index, sensor.bands_used)) + (channels == 1):
        raise InputError(
            f"{gives} {channels} channel{'s' * (channels > 1)}, but sensor.bands names {len(sensor.bands)}: "
            "correct that, or set sensor.value: grey"
        )


def value(image: Pixels, sensor: Sensor) -> Pixels:
    """[row, column] float32, NaN where there is no reading."""
    if sensor.value == "celsius":
        if image.dtype == np.float32:
            return np.where(np.isfinite(image) & (image > -273.15), image, np.float32("nan"))
        celsius = image.astype(np.float32) * sensor.kelvin_per_count + sensor.celsius_at_zero
        celsius[image == 0] = np.nan
        return celsius
    if sensor.value == "grey":
        if image.ndim == 3:
            image = cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2GRAY) if image.shape[2] > 2 else image[..., 0]
        return image.astype(np.float32)
    bands = [image[..., sensor.bands.index(band)].astype(np.float32) for band in sensor.bands_used]
    if len(bands) == 1:
        return bands[0]
    excess = bands[0] - bands[1] if sensor.value == "ndvi" else 2 * bands[1] - bands[0] - bands[2]
    total = sum(bands)
    return np.divide(excess, total, out=np.full_like(excess, np.nan), where=total > 0)


class ThermalGate:
    """Tells a thermal camera's real frames from those that it sends while it recalibrates.

    It closes its shutter for that, and repeats its last picture. Real pictures always differ by their noise.
    """

    def __init__(self, sensor: Sensor) -> None:
        self._sensor, self._hottest_c = sensor, HOTTEST_AT_START_C
        self._last: Pixels | None = None
        self.doubt = ""  # why the last picture's temperatures were not believed

    def passes(self, image: Pixels) -> bool:
        picture, last = cropped(image, self._sensor), self._last
        self._last = picture
        if self._shutter_closed(image) or (last is not None and np.array_equal(picture, last)):
            return False
        sample = value(picture[::4, ::4], self._sensor)
        sample = sample[np.isfinite(sample)]
        if not sample.size:
            return False
        usual_c = float(np.median(sample))
        if not COLDEST_C <= usual_c <= self._hottest_c:
            self.doubt = (
                f"counts that work out at {usual_c:.0f} °C: switch on its temperature-linear output "
                f"(TLinear), or correct sensor.kelvin_per_count, now {self._sensor.kelvin_per_count:g}"
            )
            return False
        self._hottest_c = HOTTEST_C
        return True

    def _shutter_closed(self, image: Pixels) -> bool:
        top, bottom = self._sensor.crop_rows
        if image.shape[1] not in LEPTON_WIDTHS or WITH_TELEMETRY.get(image.shape[1::-1]) not in (top, bottom):
            return False
        return int(image[-bottom, STATUS_WORD]) & FFC_BITS == FFC_RUNNING
