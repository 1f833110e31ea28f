"""The scenes that a user names: world folders, folders of images and masks, and generated fields.

Everything is read and checked here, so that a bad mask is refused before any time goes into training.
"""

import re
from pathlib import Path

from overfly.errors import InputError
from overfly.mission.sections import read_text
from overfly_hil.scene import PICTURE_SUFFIXES, UNLABELLED, Scene, load_scene, read_mask, read_picture

GENERATED = re.compile(r"crops:(\d{1,9})(?:-(\d{1,9}))?")
GENERATED_M2 = 2500.0
GENERATED_PATCH_SHARE = 0.15  # more than a real field has, so that there are weeds to learn from
MOST_GENERATED = 200
MOST_PIXELS = 500_000_000  # of all the scenes, which are held in memory
CLASSES_FILE = "classes.txt"


def load_scenes(
    names: tuple[str, ...], classes: str | None = None, metres_per_pixel: float | None = None
) -> list[Scene]:
    """`classes` and `metres_per_pixel` describe the folders of images and masks among them."""
    scenes: list[Scene] = []
    described = False
    for name in names:
        folder = Path(name)
        if seeds := GENERATED.fullmatch(name):
            scenes += _generated(range(int(seeds[1]), int(seeds[2] or seeds[1]) + 1))
        elif (folder / "world.yaml").exists():
            scenes.append(load_scene(folder))
        elif (folder / "images").is_dir() and (folder / "masks").is_dir():
            _add_pairs(scenes, folder, class_names(folder, classes), metres_per_pixel)
            described = True
        else:
            raise InputError(
                f"{name} is no labelled scene; give a folder with world.yaml, one with images/ and masks/, "
                "or generated fields such as crops:0-9"
            )
        _require_room(scenes)
    if (classes or metres_per_pixel) and not described:
        raise InputError(
            "--classes and --metres-per-pixel are for folders of images and masks; leave them out"
        )
    return scenes


def _generated(seeds: range) -> list[Scene]:
    from overfly_hil.crops import generate_crops

    if not 0 < len(seeds) <= MOST_GENERATED:
        raise InputError(f"crops:FIRST-LAST takes 1 to {MOST_GENERATED} seeds, in order, such as crops:0-9")
    return [generate_crops(seed, GENERATED_M2, patch_share=GENERATED_PATCH_SHARE) for seed in seeds]


def _add_pairs(scenes: list[Scene], folder: Path, classes: tuple[str, ...], scale: float | None) -> None:
    if scale is None:
        raise InputError(f"{folder} does not say how much ground a pixel covers; add --metres-per-pixel")
    images, masks = _pictures(folder / "images"), _pictures(folder / "masks")
    for stem in sorted(images.keys() ^ masks.keys()):
        path, missing = (images[stem], "mask") if stem in images else (masks[stem], "image")
        raise InputError(f"{path} has no {missing}; put {stem}.png in {folder / missing}s, or remove it")
    for stem, path in images.items():
        image = read_picture(path)
        scenes.append(Scene(stem, classes, image, read_mask(masks[stem], path, image.shape, classes), scale))
        _require_room(scenes)


def _pictures(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        wanted = path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")
        if wanted and found.setdefault(path.stem, path) != path:
            raise InputError(f"{folder} holds both {found[path.stem].name} and {path.name}; keep one of them")
    if not found:
        raise InputError(f"{folder} holds no picture; put JPEG, PNG or TIFF files in it")
    return found


def class_names(folder: Path, given: str | None) -> tuple[str, ...]:
    if given is None and not (folder / CLASSES_FILE).exists():
        raise InputError(
            f"{folder} does not name its classes; add --classes soil,crop,weed or a {CLASSES_FILE}"
        )
    text = given if given and "," in given else read_text(Path(given or folder / CLASSES_FILE))
    names = tuple(name.strip() for name in re.split(r"[,\n]", text.strip()))
    distinct = {name.casefold() for name in names if name and name.isprintable()}
    if not 2 <= len(distinct) == len(names) <= UNLABELLED:
        where = given or folder / CLASSES_FILE
        raise InputError(f"{where}: give 2 to {UNLABELLED} classes, each with a name of its own")
    return names


def _require_room(scenes: list[Scene]) -> None:
    if sum(scene.labels.size for scene in scenes) > MOST_PIXELS:
        raise InputError(
            f"the scenes have over {MOST_PIXELS // 10**6} million pixels; use fewer, or scale them down"
        )
