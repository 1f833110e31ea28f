"""Polygons from KML, in whichever namespace and encoding it declares. Nothing that it links to is opened."""

import io
import re
from typing import Any

from lxml import etree

from overfly.errors import InputError
from overfly.mission.drawing import Area, Drawing, Feature, plain

MOST_ELEMENTS = 200_000
_NO_AREA = ("{*}Point", "{*}Track", "{*}Model", "{*}NetworkLink")


def add_kml(drawing: Drawing, data: bytes) -> None:
    root = _parse(data, str(drawing.path))
    drawing.marks += sum(1 for _ in root.iter(*_NO_AREA))
    features: dict[Any, Feature] = {None: Feature()}
    for shape in root.iter("{*}Polygon", "{*}LineString", "{*}LinearRing"):
        if next(shape.iterancestors("{*}Polygon"), None) is not None:
            continue
        placemark = next(shape.iterancestors("{*}Placemark"), None)
        if placemark not in features:
            features[placemark] = _feature(placemark)
        if shape.tag.endswith("Polygon"):
            outer = _positions(shape.find("{*}outerBoundaryIs//{*}coordinates"), drawing)
            holes = [
                _positions(ring, drawing) for ring in shape.iterfind("{*}innerBoundaryIs//{*}coordinates")
            ]
            drawing.areas.append(Area([outer, *holes], features[placemark]))
        else:
            drawing.add_line(_positions(shape.find("{*}coordinates"), drawing), features[placemark])


def _parse(data: bytes, origin: str) -> Any:
    # Only undeclared prefixes, which some exporters leave, are forgiven. Any other fault could lose a shape.
    events = etree.iterparse(
        io.BytesIO(data.strip(b" \t\r\n")),
        events=("start",),
        recover=True,
        resolve_entities=False,
        no_network=True,
    )
    try:
        for count, (_, element) in enumerate(events):
            if count == 0 and element.getroottree().docinfo.doctype:
                raise InputError(
                    f"{origin} has a DOCTYPE, which may define XML entities; remove it, as KML has none"
                )
            if count == MOST_ELEMENTS:
                raise InputError(
                    f"{origin} has more than the limit of {MOST_ELEMENTS:,} XML elements; "
                    "save the field on its own"
                )
    except etree.XMLSyntaxError as error:
        raise InputError(f"{origin} is not KML ({plain(error.msg, 80)}); save it again") from None
    for fault in events.error_log.filter_from_errors():
        if fault.domain != etree.ErrorDomains.NAMESPACE:
            raise InputError(
                f"{origin} line {fault.line} is not KML ({plain(fault.message, 80)}); save it again"
            )
    if events.root is None:
        raise InputError(f"{origin} is empty; save it again")
    return events.root


def _feature(placemark: Any) -> Feature:
    attributes = {entry.get("name", ""): entry.text for entry in placemark.iter("{*}SimpleData")}
    attributes |= {entry.get("name", ""): entry.findtext("{*}value") for entry in placemark.iter("{*}Data")}
    name = (placemark.findtext("{*}name") or "").strip()
    return Feature(name, attributes) if name else Feature.of(attributes, None)


def _positions(coordinates: Any, drawing: Drawing) -> list[list[float]]:
    text = "" if coordinates is None else " ".join(coordinates.xpath("text()"))
    positions = []
    for corner in re.sub(" ?, ?", ",", " ".join(text.split())).split():
        try:
            lon_deg, lat_deg, *height = map(float, corner.split(","))
            if len(height) > 1:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{drawing.path} has the corner {plain(corner)!r} near line {coordinates.sourceline}; "
                "write each as lon,lat or lon,lat,height, with decimal points and not commas"
            ) from None
        positions.append([lon_deg, lat_deg])
    return positions
