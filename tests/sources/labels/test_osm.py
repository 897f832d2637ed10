import bz2
import gzip
import json

import osmium
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError
from mapmend.sources.labels.partition import partition
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.grid import WGS84, project
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore, join

from geodata import MORE_CLASSES
from support import GRID

PLACES = [(0, 0), (9, 0), (9, 9), (0, 9), (3, 3), (6, 3), (6, 6), (3, 6), (20, 0), (30, 0), (40, 0)]
HOUSE_TAGS, ROAD_TAGS = {"building": "yes"}, {"highway": "residential"}
WAYS = {
    1: ([1, 2, 3], {}),
    2: ([3, 4, 1], {}),
    3: ([5, 6, 7, 8, 5], {}),
    4: ([2, 9, 3, 2], HOUSE_TAGS | {"name": "Café <b>"}),
    5: ([2, 9, 99, 10, 11], ROAD_TAGS),
    6: ([9, 10, 99, 9], HOUSE_TAGS),
    7: ([9, 10, 3], HOUSE_TAGS),
    8: ([9, 10, 3, 9], {"highway": "service", "building": "no"}),
    9: ([9, 10], {"waterway": "ditch"}),
}
RELATIONS = {1: [1, 2, 3], 2: [1, 98]}


def objects(sign=1):
    nodes = [
        {"type": "node", "id": sign * number, "lon": -96 + x / 1e4, "lat": 40 + y / 1e4}
        for number, (x, y) in enumerate(PLACES, 1)
    ]
    ways = [
        {"type": "way", "id": sign * number, "nodes": [sign * n for n in refs], "tags": tags}
        for number, (refs, tags) in WAYS.items()
    ]
    relations = [
        {"type": "relation", "id": sign * number, "tags": HOUSE_TAGS | {"type": "multipolygon"}}
        | {"members": [{"type": "way", "ref": sign * ref, "role": ""} for ref in refs]}
        for number, refs in RELATIONS.items()
    ]
    return nodes + ways + relations


def xml(elements):
    def one(e):
        inner = [f'<nd ref="{ref}"/>' for ref in e.get("nodes", [])]
        inner += [f'<member type="way" ref="{m["ref"]}" role=""/>' for m in e.get("members", [])]
        inner += [
            f'<tag k="{k}" v="{v.replace("<", "&lt;")}"/>' for k, v in e.get("tags", {}).items()
        ]
        place = f'lat="{e["lat"]}" lon="{e["lon"]}"' if "lat" in e else ""
        return f'<{e["type"]} id="{e["id"]}" {place}>{"".join(inner)}</{e["type"]}>'

    return f'<osm version="0.6">{"".join(map(one, elements))}</osm>'.encode()


def inline(elements):
    """As `out geom` gives them."""
    places = {e["id"]: e for e in elements if e["type"] == "node"}
    ways = {e["id"]: {"geometry": [*map(places.get, e["nodes"])]} for e in elements if "nodes" in e}
    return [
        e | ways[e["id"]]
        if "nodes" in e
        else e | {"members": [m | ways.get(m["ref"], {}) for m in e["members"]]}
        for e in elements
        if e.get("tags")
    ]


FILES = {
    "plain.osm": xml(objects()),
    "nodes last.osm": xml(objects()[::-1]),
    "josm.osm": xml(objects(-1)),
    "PACKED.OSM.BZ2": bz2.compress(xml(objects())),
    "reply.json": json.dumps({"elements": objects()[::-1]}).encode("utf-8-sig"),
    "geom.json": json.dumps({"elements": inline(objects())}).encode(),
}


def read(path, classes=BASE_CLASSES):
    return join([*read_labels(path, WGS84, classes)]).set_index("id")


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_gives_the_same_features(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    labels = read(tmp_path / name).rename(index=lambda name: name.replace("-", ""))
    assert labels.problem.to_dict() == {
        **dict.fromkeys(["way/4", "way/5", "way/8", "relation/1"], ""),
        "way/6": "some of its nodes are not in the file",
        "way/7": "its outline is not closed",
        "relation/2": "some of its ways or nodes are not in the file",
    }
    courtyard, road = labels.geometry["relation/1"], labels.geometry["way/5"]
    assert courtyard.area == pytest.approx((81 - 9) / 1e8) and len(courtyard.interiors) == 1
    assert [part.length * 1e4 for part in road.geoms] == pytest.approx([11, 10])
    assert labels.kind[["way/4", "way/8"]].tolist() == ["building", "road"]
    assert json.loads(labels.tags["way/4"]) == WAYS[4][1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b'{"elements": [], "remark": "runtime error: Query timed out"}', "timed out"),
        ("a.osm", b'<osm version="0.6"><remark> runtime error </remark></osm>', "did not finish"),
        ("a.json", FILES["reply.json"][:-40], "cut short"),
        ("a.osm", FILES["plain.osm"][:-40], "XML"),
        ("a.osm.bz2", FILES["PACKED.OSM.BZ2"][:-40], "bzip2"),
        ("a.osm.pbf", b"<html>", "PBF"),
    ],
)
def test_a_file_that_is_not_whole_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_an_object_in_two_extracts_is_taken_once(tmp_path):
    paths = [tmp_path / "plain.osm", tmp_path / "reply.json"]
    for path in paths:
        path.write_bytes(FILES[path.name])
    area = project(shapely.box(-96.01, 39.99, -95.99, 40.01), WGS84, GRID.crs)
    summary = partition(paths, BASE_CLASSES, area, VectorStore(tmp_path / "store", GRID, LABELS))
    assert summary.counts == {"building": 2, "road": 2, "skipped": 3, "not_taught": 1}
    assert summary.from_osm


def test_a_second_file_completes_a_cut_object_and_has_negative_ids_of_its_own(tmp_path):
    node = {"type": "node", "id": 99, "lon": -96 + 0.0025, "lat": 40.001}
    files = [objects(), [node, *objects()], objects(-1), objects(-1)]
    paths = [tmp_path / f"{number}.osm" for number in range(len(files))]
    for path, elements in zip(paths, files):
        path.write_bytes(xml(elements))
    area = project(shapely.box(-96.01, 39.99, -95.99, 40.01), WGS84, GRID.crs)
    counts = partition(
        paths, BASE_CLASSES, area, VectorStore(tmp_path / "store", GRID, LABELS)
    ).counts
    assert (counts["building"], counts["skipped"]) == (3 + 2 + 2, 2 + 3 + 3)


@pytest.mark.parametrize(
    ("ways", "area"),
    [([[1, 2, 3, 4, 1], [5, 6, 7, 5], [5, 7, 8, 5]], 72), ([[1, 2], [5, 6, 7, 5]], 0)],
)
def test_courtyards_may_touch_and_every_ring_must_close(tmp_path, ways, area):
    ways = [{"type": "way", "id": number, "nodes": refs} for number, refs in enumerate(ways, 1)]
    relation = objects()[-1] | {"members": [{"ref": way["id"]} for way in ways]}
    (tmp_path / "a.osm").write_bytes(xml([*objects()[:8], *ways, relation]))
    [label] = read(tmp_path / "a.osm").itertuples()
    assert label.geometry.area * 1e8 == pytest.approx(area) if area else "closed" in label.problem


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "reisterstown.osm.pbf",
        "baltimore.osm.pbf",
        "cambridge_tech_square.osm",
        "west_oakland.osm.bz2",
    ],
)
def test_real_files_give_every_building_that_osmium_assembles(data, name, tmp_path):
    path, tagged, assembled = data / "osm" / name, set(), {}
    sorter = osmium.MergeInputReader()  # its assembler takes sorted files only
    sorter.add_file(str(path))
    with osmium.SimpleWriter(tmp_path / "sorted.pbf") as writer:
        sorter.apply(writer)
    factory = osmium.geom.WKBFactory()
    for o in (
        osmium.FileProcessor(tmp_path / "sorted.pbf")
        .with_areas()
        .with_filter(osmium.filter.KeyFilter("building"))
    ):
        if o.is_area() and o.num_rings()[0]:
            name = f"{'way' if o.from_way() else 'relation'}/{o.orig_id()}"
            assembled[name] = shapely.from_wkb(factory.create_multipolygon(o))
        elif not o.is_area():
            tagged.add(f"{type(o).__name__.lower()}/{o.id}")
    labels = read(path)
    assert (
        assembled
        and shapely.equals(labels.geometry[[*assembled]].values, [*assembled.values()]).all()
    )
    assert tagged <= set(labels.index)


@pytest.mark.parametrize("name", ["backbay_buildings_2022", "santa_monica_highways_2023"])
def test_real_overpass_replies_lose_nothing(data, name):
    path = data / "osm" / f"overpass_{name}.json"
    tagged = {
        f"{e['type']}/{e['id']}"
        for e in json.loads(path.read_bytes())["elements"]
        if e["type"] != "node" and e.get("tags", {}).keys() & {"building", "highway"}
    }
    labels = read(path)
    assert set(labels.index[labels.problem == ""]) == tagged


def test_further_classes_are_read_from_ways_and_relations(tmp_path):
    lot, school = {"amenity": "parking"}, {"amenity": "school"}
    ways = {
        1: ([1, 2, 3, 4, 1], {}),
        2: ([5, 6, 7, 8, 5], lot),
        3: ([9, 10, 3], lot),
        4: ([2, 9, 3, 2], lot | HOUSE_TAGS),
        5: ([2, 9, 3, 2], school),
        6: ([2, 9, 99, 10, 11], {"railway": "rail"}),
        7: ([9, 10], {"railway": "no"}),
    }
    elements = objects()[: len(PLACES)]
    elements[0]["tags"], elements[1]["tags"] = lot, school
    for number, (refs, tags) in ways.items():
        elements.append({"type": "way", "id": number, "nodes": refs, "tags": tags})
    for number, tags in enumerate([lot, school], 1):
        relation = {"type": "relation", "id": number, "members": [{"ref": 1}, {"ref": 2}]}
        elements.append(relation | {"tags": tags | {"type": "multipolygon"}})
    (path := tmp_path / "a.osm").write_bytes(xml(elements))
    labels = read(path, MORE_CLASSES)
    usable = labels[labels.problem == ""]
    assert usable.visible.all() and usable.kind.to_dict() == {
        "way/2": "parking",
        "way/4": "building",
        "way/6": "railway",
        "relation/1": "parking",
    }
    assert [*usable.area[["way/2", "relation/1"]] * 1e8] == pytest.approx([9, 81 - 9])
    problems = labels.problem[labels.problem != ""].to_dict()
    assert problems == {"node/1": "a point", "way/3": "its outline is not closed"}
    assert [*read(path).index] == ["way/4"]


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_what_josm_marks_as_deleted_is_gone(tmp_path, opener):
    corners = enumerate([(0, 0), (0, 1e-4), (1e-4, 1e-4)], 1)
    nodes = "".join(f"<node id='{n}' lat='{y}' lon='{x}'/>" for n, (x, y) in corners)
    ring = "".join(f"<nd ref='{n}'/>" for n in (1, 2, 3, 1))
    tags = "<tag k='building' v='yes'/><tag k='type' v='multipolygon'/>"
    member = "<member type='way' ref='2' role='outer'/>"
    path = tmp_path / ("a.osm" if opener is open else "a.osm.gz")
    with opener(path, "wt") as file:
        file.write(
            f"<osm version='0.6'>{nodes}<way action='delete' id='1'>{ring}{tags}</way>"
            f"<way id='2' action='modify'>{ring}{tags}</way>"
            f'<relation id="2" action="delete">{member}{tags}</relation></osm>'
        )
    assert [*join([*read_labels(path, WGS84, BASE_CLASSES)]).id] == ["way/2"]
