import base64
import io
import json
import zipfile
from itertools import groupby

import numpy as np
import pytest
from PIL import Image

from overfly.errors import InputError
from overfly_export.learning import importers
from overfly_export.learning.importers import read_labels

CLASSES = ("soil", "crop", "weed")
SIZES = {"000001.jpg": (20, 10), "000012.jpg": (20, 10)}
BLOCK = np.full((10, 20), 255, np.uint8)
BLOCK[2:6, 4:10] = 2
CORNERS = [[4, 2], [10, 2], [10, 6], [4, 6]]


def png(values, mode="L"):
    picture, file = Image.fromarray(values).convert(mode), io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def labelme(kind="polygon", points=CORNERS, label="weed", image="..\\out\\000012.jpg", width=20, **more):
    shape = {"label": label, "shape_type": kind, "points": points, **more}
    return json.dumps({"shapes": [shape], "imagePath": image, "imageWidth": width, "imageHeight": 10})


def cvat(shapes):
    return f'<annotations><image name="a/000012.jpg" width="20" height="10">{shapes}</image></annotations>'


def studio(kind, image="/data/upload/3/00000001-000012.jpg", apart=False, **value):
    region = {"id": "a", "original_width": 20, "original_height": 10}
    results = [{**region, "type": f"{kind}labels", "value": {**value, f"{kind}labels": ["Weed"]}}]
    if apart:
        label = {**region, "type": "labels", "value": {**value, "labels": ["weed"]}}
        results = [{**region, "type": kind, "value": value}, label]
    annotations = [{"result": results}, {"result": [], "was_cancelled": True}]
    return json.dumps([{"data": {"image": image}, "annotations": annotations}, {"data": {"image": "x.jpg"}}])


def brush(covered):
    values = np.repeat(covered.ravel() * 255, 4)
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"0{0:02b}{1:03b}{values[0]:08b}{values[1]:08b}"  # two values, each spelt out
    bits += "".join(f"1{3:02b}{len(list(run)) - 1:016b}{value:08b}" for value, run in groupby(values[2:]))
    return np.packbits([int(bit) for bit in bits]).tolist()


def read(folder, name, contents, **options):
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return read_labels([folder / name], SIZES, CLASSES, **options)


SAME_BLOCK = [
    ("000012.png", png(BLOCK)),
    ("000012_mask.PNG", png(BLOCK, "P")),
    ("a.json", labelme()),
    ("a.json", "\ufeff" + labelme(points=[[str(x), str(y)] for x, y in CORNERS]).replace(", ", ",\r\n")),
    ("a.json", labelme("rectangle", [[10, 6], [4, 2]])),
    ("a.json", labelme("mask", [[4, 2], [9, 5]], mask=base64.b64encode(png(BLOCK[2:6, 4:10])).decode())),
    ("a.xml", cvat('<tag label="sunny"/><polygon label="weed" points="4,2;10,2;10,6;4,6"/>')),
    ("a.xml", "\ufeff" + cvat('<box label="weed" xtl="5" ytl="1" xbr="9" ybr="7" rotation="90"/>')),
    (
        "a.xml",
        cvat('<mask label="weed" rle="1, 6, 1, 6, 1, 6, 1, 6" left="3" top="2" width="7" height="4"/>'),
    ),
    ("a.json", studio("polygon", points=[[x * 5, y * 10] for x, y in CORNERS])),
    ("a.json", studio("rectangle", x=50, y=20, width=20, height=60, rotation=90)),
    (
        "a.json",
        studio("rectangle", "/data/local-files/?d=a%2F000012.jpg", True, x=20, y=20, width=30, height=40),
    ),
    ("a.json", studio("brush", format="rle", rle=brush(BLOCK == 2))),
]


@pytest.mark.parametrize("case", range(len(SAME_BLOCK)))
def test_every_tool_gives_the_same_pixels(tmp_path, case):
    masks = read(tmp_path, *SAME_BLOCK[case])
    assert list(masks) == ["000012.jpg"]
    np.testing.assert_array_equal(masks["000012.jpg"], BLOCK)


def test_cvats_zip_with_shapes_in_layers_past_the_edge_on_a_background(tmp_path):
    shapes = (
        '<ellipse label="weed" cx="10" cy="5" rx="1" ry="1" z_order="1"/>'
        '<box label="crop" xtl="-5" ytl="-5" xbr="15" ybr="50"/>'
    )
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr("annotations.xml", cvat(shapes))
    mask = read_labels([tmp_path], SIZES, CLASSES, background="soil")["000012.jpg"]
    assert np.bincount(mask.ravel()).tolist() == [50, 146, 4]


BAD = [
    ("a.json", labelme(label="cow"), "names 'cow', but the model's classes are soil, crop, weed"),
    ("a.json", labelme(width=40), "40×10 pixels, but 000012.jpg is 20×10"),
    ("a.json", labelme(image="000120.jpg"), "'000120.jpg', which is no image of this flight"),
    ("a.json", labelme(points=[[0, 0], [float("nan"), 1], [2, 2]]), "damaged"),
    ("a.json", labelme()[:50], "damaged"),
    ("a.json", "[" * 100_000, "damaged"),
    ("a.json", '{"images": [], "annotations": []}', "neither Labelme's"),
    ("a.json", studio("brush", rle=brush(BLOCK == 2)[:20]), "cut short"),
    ("a.json", studio("brush", rle=[255] * 20), "not the size"),
    ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]>' + cvat("&b;"), "DOCTYPE"),
    ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
    ("a.xml", cvat('<cuboid label="weed"/>'), "kind cuboid"),
    ("a.xml", cvat('<mask label="weed" rle="9999999999" left="0" top="0" width="2" height="2"/>'), "runs"),
    ("a.xml", cvat(""), "labels no pixel"),
    ("a.zip", "text", "damaged"),
    ("a.txt", "text", "no label file"),
    ("000012.png", png(BLOCK[:5]), "20×5 pixels, but 000012.jpg is 20×10"),
    ("000012.png", png(BLOCK // 2), "holds the value 127"),
]


@pytest.mark.parametrize("case", range(len(BAD)))
def test_a_bad_file_is_refused_by_name(tmp_path, case):
    name, contents, cause = BAD[case]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path, name, contents)


def test_size_limits(tmp_path, monkeypatch):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(importers.MOST_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over 64 MB"):
        read_labels([tmp_path], SIZES, CLASSES)
    monkeypatch.setattr(importers, "MOST_IMPORT_PIXELS", 199)
    with pytest.raises(InputError, match="import fewer"):
        read(tmp_path, "a.json", labelme())


def real(shared, name, sizes, classes):
    expected = json.loads((shared / "user-files/expected.json").read_text())[f"labels/{name}"]
    return read_labels([shared / "user-files/labels" / name], sizes, classes), expected


def test_a_real_labelme_file(shared):
    masks, expected = real(shared, "labelme.json", {"2011_000003.jpg": (500, 338)}, ("person", "bottle"))
    for value, name in enumerate(("person", "bottle")):
        area_px = sum(shape["area_px"] for shape in expected["shapes"] if shape["label"] == name)
        assert (masks["2011_000003.jpg"] == value).sum() == pytest.approx(area_px, rel=0.04)


def test_a_real_label_studio_file(shared):
    masks, expected = real(shared, "label-studio.json", {"000000000025.jpg": (640, 426)}, ("sky", "airplane"))
    assert (masks["000000000025.jpg"] == 1).sum() == pytest.approx(
        expected["shapes"][0]["area_px"], rel=0.002
    )


def test_a_real_cvat_project(shared):
    sizes = {"img0.jpg": (8, 8), "img1.jpg": (10, 10)}
    masks, _ = real(shared, "cvat-project.xml", sizes, ("label1", "label2"))
    assert (masks["img0.jpg"][2:4, :4] == 0).all()  # the box lies over the line
    assert masks["img0.jpg"][[2, 4, 6, 0], [1, 3, 5, 0]].tolist() == [0, 1, 1, 255]
    assert np.argwhere(masks["img1.jpg"] == 1).tolist() == [[2, 1], [4, 3], [6, 5]]
