"""The additions as OSM XML."""

import json
from xml.etree import ElementTree

import geopandas as gpd
import pytest
from shapely import LineString, box

from mapmend.core.classes import BUILDING, ROAD
from mapmend.core.errors import InputError
from mapmend.tiling.grid import WGS84, project

from geodata import MORE_CLASSES, PARKING
from mended import Mended, on_imagery
from overpass_town import LANE, NODES, WAYS, reply
from support import GRID


class Exported:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.nodes = {int(node.get("id")): node for node in self.root.iter("node")}
        self.ways = [*self.root.iter("way")]

    def line(self, way):
        nodes = [self.nodes[ref] for ref in refs(way)]
        degrees = LineString([(float(node.get("lon")), float(node.get("lat"))) for node in nodes])
        return project(degrees, WGS84, GRID.crs)


def refs(way):
    return [int(node.get("ref")) for node in way.iter("nd")]


def tags(element):
    return {tag.get("k"): tag.get("v") for tag in element.iter("tag")}


def export(folder, path, feature_class, shapes, **settings):
    added = {feature_class: [*map(on_imagery, shapes)]}
    return Exported(Mended(folder, [path], added=added, **settings).export_all("osm"))


def test_a_new_road_adds_one_node_to_the_real_way_and_changes_nothing_else(tmp_path):
    osm = export(tmp_path, reply(tmp_path), ROAD, [LANE])
    street, lane = osm.ways
    assert osm.root.get("upload") == "false" and int(lane.get("id")) < 0
    assert street.attrib == {"id": "11", "version": "7", "action": "modify"}
    assert refs(street) == [1, refs(lane)[0], 2, 3] and tags(street) == WAYS[11][1]
    assert tags(osm.nodes[2]) == {"highway": "stop"} and tags(lane)["highway"] == "road"
    assert not any(node.get("action") for node in osm.nodes.values())
    assert osm.line(lane).hausdorff_distance(LANE) < 0.05


def test_a_way_that_is_joined_at_a_node_is_not_modified(tmp_path):
    osm = export(tmp_path, reply(tmp_path), ROAD, [LineString([(200.5, 106), (200, 296)])])
    street, lane = osm.ways  # and the motorway is not joined
    assert refs(lane)[0] == 2 and refs(street) == [1, 2, 3] and not street.get("action")


def test_an_end_that_is_on_a_label_that_was_left_stays_there(tmp_path):
    added = {ROAD: [LineString([(200, 100), (203, 204)])]}
    osm = Exported(Mended(tmp_path, [reply(tmp_path)], added=added, moves=False).export_all("osm"))
    assert osm.line(osm.ways[1]).hausdorff_distance(LineString([(200, 100), (200, 200)])) < 0.05


@pytest.mark.parametrize("fault", ["no versions", "gone", "edited"])
def test_a_way_that_cannot_be_edited_safely_is_a_copy_that_is_never_uploaded(
    tmp_path, fault, monkeypatch, caplog
):
    path = reply(tmp_path, version=0 if fault == "no versions" else 7)
    mended = Mended(tmp_path, [path], added={ROAD: [on_imagery(LANE)]})
    if fault == "gone":
        path.unlink()
    elif fault == "edited":
        monkeypatch.setitem(NODES, 2, (200, 105))
        reply(tmp_path)
    osm = Exported(mended.export_all("osm"))
    copy, lane = osm.ways
    assert osm.root.get("upload") == "never" and max(osm.nodes) < 0 and "will not" in caplog.text
    assert tags(copy)["mapmend:copy_of"] == "way/11" and refs(copy)[1] == refs(lane)[0]


def extract(folder, generator, bounds, refs):
    """Write the town as XML, with these nodes in its street and these bounds on the grid."""
    root = ElementTree.Element("osm", version="0.6", generator=generator)
    if bounds:
        edges = map(str, project(box(*bounds), GRID.crs, WGS84).bounds)
        ElementTree.SubElement(
            root, "bounds", dict(zip(("minlon", "minlat", "maxlon", "maxlat"), edges))
        )
    for one in json.loads(reply(folder).read_text())["elements"]:
        about = {key: str(one[key]) for key in ("id", "version", "lon", "lat") if key in one}
        element = ElementTree.SubElement(root, one["type"], about)
        for ref in refs.get(one["id"], one.get("nodes", ())):
            ElementTree.SubElement(element, "nd", ref=str(ref))
        for key, value in one["tags"].items():
            ElementTree.SubElement(element, "tag", k=key, v=value)
    ElementTree.ElementTree(root).write(path := folder / "extract.osm")
    return path


@pytest.mark.parametrize(
    ("generator", "bounds", "refs", "is_whole"),
    [
        ("osmconvert 0.8.10", (0, 0, 450, 450), {11: [1, 2]}, False),
        ("CGImap 0.3.3", None, {11: [1, 2]}, False),
        ("Osmosis 0.48", (80, 80, 450, 450), {11: [1, 2]}, False),
        ("Overpass API 0.7.62", None, {}, True),
        ("CGImap 0.3.3", (80, 80, 250, 250), {}, True),
        ("osmium/1.16.0", None, {12: [4, 5, 999]}, True),
    ],
)
def test_only_a_way_that_is_known_to_be_whole_is_modified(
    tmp_path, generator, bounds, refs, is_whole
):
    osm = export(tmp_path, extract(tmp_path, generator, bounds, refs), ROAD, [LANE])
    street, _ = osm.ways
    assert (street.get("action") == "modify") == (street.get("id") == "11") == is_whole
    assert osm.root.get("upload") == ("false" if is_whole else "never")


def test_the_editor_has_the_accepted_additions_just_where_the_osm_file_has_them(tmp_path):
    houses = [box(39, 20, 55, 40), box(22, 22, 38, 38), box(100, 20, 110, 30)]
    added = {BUILDING: [*map(on_imagery, houses)], ROAD: [on_imagery(LANE)]}
    mended = Mended(tmp_path, [reply(tmp_path)], added=added)
    assert not Exported(mended.export("osm")).ways
    assert not json.loads(mended.export("editor").read_text())["features"]
    mended.decide("added", where=lambda name, geometry: not geometry.intersects(houses[2]))
    osm, editor = Exported(mended.export("osm")), gpd.read_file(mended.export("editor"))
    house, lane = editor.geometry.to_crs(GRID.crs)
    _, *ways = osm.ways
    assert [*editor.source] == [tags(way)["source"] for way in ways]
    assert osm.line(ways[0]).hausdorff_distance(house.exterior) < 1e-6
    assert osm.line(ways[1]).hausdorff_distance(lane) < 1e-6
    assert house.hausdorff_distance(box(40, 20, 55, 40)) < 0.1


def test_an_addition_of_a_further_class_has_that_classs_tag(tmp_path):
    added = {PARKING: [box(200, 200, 290, 250)]}
    mended = Mended(tmp_path, [reply(tmp_path)], added=added, classes=MORE_CLASSES)
    [lot] = json.loads(mended.export_all("editor").read_text())["features"]
    assert lot["properties"] == {"amenity": "parking", "source": "mapmend; imagery"}


def test_new_roads_share_nodes_with_each_other(tmp_path):
    lines = [LANE, LineString([(100, 200), (100, 250)]), LineString([(106, 150), (180, 150)])]
    _, first, second, side = map(refs, export(tmp_path, reply(tmp_path), ROAD, lines).ways)
    assert first[-1] == second[0] and first[1] == side[0]


def test_new_buildings_lie_in_the_maps_frame_and_on_no_other(tmp_path):
    court = box(100, 20, 130, 50) - box(110, 30, 120, 40)
    shapes = [box(39, 20, 55, 40), box(22, 22, 38, 38), box(54, 20, 70, 40), court]
    osm = export(tmp_path, reply(tmp_path), BUILDING, shapes, gone=["way/13"])
    house, next_door, outer, _ = osm.ways
    assert 0 < osm.line(house).distance(osm.line(next_door)) < 0.1
    assert osm.line(house).hausdorff_distance(box(40, 20, 55, 40).exterior) < 0.1
    assert refs(house)[0] == refs(house)[-1] and tags(house)["building"] == "yes"
    [relation] = osm.root.iter("relation")
    assert [member.get("role") for member in relation.iter("member")] == ["outer", "inner"]
    assert tags(relation)["type"] == "multipolygon" and not tags(outer)


def test_openstreetmaps_files_have_no_schema_to_go_back_into(tmp_path):
    with pytest.raises(InputError, match="Use `--format osm`"):
        Mended(tmp_path, [reply(tmp_path)]).export_all("edits-gpkg")
