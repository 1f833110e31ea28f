"""Either kind of world: a raster of values for a scalar sensor, or a scene for a colour camera."""

from pathlib import Path

from overfly.errors import InputError
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.models.segmenter import load_graph
from overfly_hil.raster import load_raster
from overfly_hil.scene import load_scene
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import World, site_for

AnyWorld = World | SceneWorld


def load_world(path: str | Path) -> AnyWorld:
    """A GeoTIFF, or a folder with world.yaml."""
    path = Path(path)
    folder = path.parent if path.name == "world.yaml" else path
    return SceneWorld(load_scene(folder)) if folder.is_dir() else load_raster(path)


def site_on(mission: Mission, world: AnyWorld) -> Site:
    """Refuses a world that the mission's sensor cannot look at, or its model cannot be scored on."""
    kind = mission.sensor.kind
    if isinstance(world, World):
        if kind == "segmentation":
            raise InputError(
                f"{world.name} is a raster of values, but sensor.kind is segmentation; "
                "give a world folder, with world.yaml, image and labels"
            )
        return site_for(mission, world)
    if kind != "segmentation":
        raise InputError(
            f"{world.name} is a colour scene, but sensor.kind is {kind}; give a GeoTIFF, or set "
            "sensor.kind: segmentation, with sensor.model and interest.classes"
        )
    assert mission.sensor.model is not None
    world.indices(load_graph(mission.sensor.model).manifest.classes)
    return site_for(mission, world.extent)
