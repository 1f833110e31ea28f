from overfly.flight.recording import Recording
from overfly.flight.resume import with_earlier_exposure
from overfly.mission.spec_sensor import Sensor
from overfly_hil.faults.companion import Setup, fixed
from overfly_hil.faults.rig import Rig


def test_the_next_battery_exposes_as_the_last_did_unless_the_mission_says_otherwise(tmp_path):
    rig = Rig(tmp_path, Setup(planner=fixed([(20, 20, 10)])))
    rig.camera.exposure = {"time_ms": 9.0, "gain": 40.0, "colour_gains": (1.8, 1.4)}
    rig.run()
    camera = {"fov_deg": 60, "pixels": (32, 24), "source": "picamera2"}
    for asked, changed in ((None, {}), ({"time_ms": 2}, {"time_ms": 2})):
        sensor = with_earlier_exposure(Sensor(**camera, exposure=asked), Recording(rig.out))
        assert dict(sensor.exposure) == rig.camera.exposure | changed
