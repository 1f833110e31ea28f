"""A Raspberry Pi camera, through Picamera2.

Automatic exposure and white balance would change the map's values from frame to frame, and a change that is
asked for lands several frames late. So both are fixed before the camera starts.
"""

import time
from collections.abc import Callable
from typing import Any

from overfly.errors import InputError
from overfly.mission.spec_sensor import Exposure, Sensor
from overfly.sensing.device import Grab

METERING_FRAMES = 30


class PiCamera:
    recorded, period_s = False, 0.0

    def __init__(self, sensor: Sensor, number: int, metered: dict[str, Any]) -> None:
        """The first opening fills `metered`, so that later ones in the same flight expose alike."""
        try:
            from picamera2 import Picamera2  # type: ignore[import-not-found]
        except (ImportError, ValueError) as error:  # the second comes beside another numpy
            raise InputError(
                f"Picamera2 cannot be loaded ({error}): `sudo apt install python3-picamera2`, and use a "
                "virtual environment made with --system-site-packages that keeps the system's numpy"
            ) from None
        try:
            self._camera = Picamera2(number)
        except (IndexError, RuntimeError):
            raise InputError(
                f"no picture from the camera {sensor.source}: it is missing or in use; check its cable "
                "with `rpicam-hello --list-cameras`"
            ) from None
        self._delay_s = sensor.delay_s
        try:
            self._start(sensor, metered)
        except Exception:
            self.close()
            raise

    def _start(self, sensor: Sensor, metered: dict[str, Any]) -> None:
        camera, size = self._camera, sensor.delivered_pixels
        camera.configure(
            camera.create_video_configuration(
                main={"size": size, "format": "BGR888"},  # libcamera's name for red, green, blue
                raw={"size": _whole_view(camera.sensor_modes, size)},
                buffer_count=3,
                queue=False,
            )
        )
        exposure = sensor.exposure or Exposure()
        asked: dict[str, Any] = {
            "ExposureTime": exposure.time_ms and round(exposure.time_ms * 1000),
            "AnalogueGain": exposure.gain,
            "ColourGains": exposure.colour_gains,
        }
        asked = {name: value for name, value in asked.items() if name in camera.camera_controls}
        fixed = metered | {name: value for name, value in asked.items() if value}
        if len(fixed) < len(asked):
            camera.set_controls(fixed)
            camera.start()
            settled = [camera.capture_metadata() for _ in range(METERING_FRAMES)][-1]
            camera.stop()
            metered.update({name: settled[name] for name in asked if name in settled})
            fixed = metered | fixed
        camera.set_controls(fixed)  # a value of its own turns each one's automatic control off
        camera.start()
        self.exposure = {
            "time_ms": fixed["ExposureTime"] / 1000,
            "gain": fixed["AnalogueGain"],
            "colour_gains": fixed.get("ColourGains"),
        }

    def next(self, wanted: Callable[[], bool]) -> Grab | None:
        request = self._camera.capture_request()
        try:
            if not wanted():
                return None
            image, facts = request.make_array("main"), request.get_metadata()
        finally:
            request.release()
        exposed_s = facts["SensorTimestamp"] / 1e9 - facts["ExposureTime"] / 2e6  # stamped as readout begins
        return Grab(image, time.clock_gettime(time.CLOCK_BOOTTIME) - exposed_s - self._delay_s)

    def close(self) -> None:
        self._camera.close()


def _whole_view(modes: list[dict[str, Any]], size: tuple[int, int]) -> tuple[int, int]:
    """Left to itself, libcamera serves a small picture from the sensor's middle, with a narrower view."""
    widest = max(mode["crop_limits"][2:] for mode in modes)
    whole = sorted(mode["size"] for mode in modes if mode["crop_limits"][2:] == widest)
    return next((mode for mode in whole if mode[0] >= size[0] and mode[1] >= size[1]), whole[-1])
