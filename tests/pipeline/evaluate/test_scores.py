import json
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from mapmend.dags import evaluate
from mapmend.pipeline.evaluate.scores import match, score_lines, score_polygons

AREA = shapely.box(0, 0, 1000, 1000)


def test_buildings_match_once_and_small_or_cut_ones_are_not_counted():
    truth = shapely.box([10, 50, 90, 995], 10, [20, 60, 93, 1005], 20)
    predicted = shapely.box([11, 11, 200], 10, [21, 21, 210], 20)
    scores = score_polygons(predicted, truth, AREA)
    assert (scores.found, scores.false, scores.missed) == (1, 2, 1)
    assert scores.f1 == pytest.approx(0.4) and scores.area_iou == pytest.approx(90 / 390)


def test_roads_count_by_length_once_and_optional_ones_not_at_all():
    def lines(*rows):
        return shapely.linestrings([[(100, y), (100 + length, y)] for y, length in rows])

    predicted = lines((103, 400), (103, 400), (300, 100), (500, 200), (700, 8))
    scores = score_lines(predicted, lines((100, 800)), lines((500, 200)), AREA)
    assert (scores.precision, scores.recall) == pytest.approx((0.8, 404 / 800))
    assert score_lines(predicted[:0], lines((100, 800)), predicted[:0], AREA).f1 == 0


def test_spacenet_scores_are_reproduced(data):
    def read(name):
        table = pd.read_csv(data / "metrics" / "building-f1" / name)
        if "PolygonWKT_Pix" in table:
            table["shape"] = shapely.make_valid(shapely.from_wkt(table.PolygonWKT_Pix))
            table = table[shapely.area(table["shape"]) >= 20]
        return table

    predicted, truth = read("SN2_sample_preds.csv"), read("SN2_sample_truth.csv")
    for row in read("SN2_test_results_full.csv").itertuples():
        ours, theirs = (np.array(t["shape"][t.ImageId == row.imageID]) for t in (predicted, truth))
        hits = len(match(ours, theirs))
        assert (hits, len(ours) - hits, len(theirs) - hits) == (
            row.TruePos,
            row.FalsePos,
            row.FalseNeg,
        )
        scores = score_polygons(ours, theirs, AREA.buffer(10), smallest_m2=20)
        assert scores.f1 == pytest.approx(row.F1Score)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["buildings", "roads"])
def test_scores_agree_with_the_reference_scorer(data, kind, tmp_path):
    if not (scorer := data.parent / "bench/score.py").exists():
        pytest.skip("The data comes without a reference scorer.")
    place = data / "boston"
    suburbs = gpd.read_file(place / "suburbs.geojson").dissolve()
    west, south, east, north = suburbs.total_bounds
    area = suburbs.clip((west, south, (west + east) / 2, (south + north) / 2))
    files = [tmp_path / name for name in ("damaged.gpkg", "osm.gpkg", "area.geojson")]
    for source, part in zip((f"damaged/{kind}.gpkg", f"osm_{kind}.gpkg"), files):
        features = gpd.read_file(place / source, bbox=area)
        features.to_file(part)
        assert len(features) > 500
    area.to_file(files[2])
    reference = subprocess.check_output([sys.executable, scorer, kind, *files])
    ours = evaluate(*files[:2], area=files[2])[kind]
    for name, value in json.loads(reference).items():
        assert name == "f1_iou30" or ours[name] == pytest.approx(value, abs=0.005)


def test_what_is_not_taught_need_not_be_found_and_is_not_false(tmp_path):
    def road(y, **tags):
        return {"geometry": shapely.LineString([(0, y), (300, y)]), **tags}

    def roof(x, **tags):
        return {"geometry": shapely.box(x, -50, x + 15, -35), **tags}

    def scores(*maps):
        for number, rows in enumerate(maps):
            frame = gpd.GeoDataFrame(rows).translate(500_000, 4e6)
            gpd.GeoDataFrame(rows, geometry=frame, crs=32611).to_file(tmp_path / f"{number}.gpkg")
        return evaluate(tmp_path / "0.gpkg", tmp_path / "1.gpkg")

    taught = [road(0, highway="residential"), roof(0, building="yes")]
    shown = [road(50, highway="footway"), road(100, highway="pedestrian")]
    shown += [road(150, fclass="service"), roof(50, building="construction")]
    hidden = [road(200, highway="primary", tunnel="yes"), road(250, highway="proposed")]
    hidden += [roof(100, building="no"), roof(150, building="yes", location="underground")]
    everything = taught + shown + hidden
    for pair in (taught, everything), (everything, everything), (taught + hidden, taught):
        buildings, roads = scores(*pair).values()
        assert buildings["f1"] == buildings["area_iou"] == roads["f1"] == roads["apls"] == 1
    for rows, precision in (shown, 1), (hidden, 1 / 3):
        found = taught + [{"geometry": row["geometry"]} for row in rows]
        for layer in scores(found, everything).values():
            assert (layer["precision"], layer["recall"]) == pytest.approx((precision, 1), abs=1e-3)


@pytest.mark.parametrize(
    "truth", ["county_layers/county.gpkg", "overture_segments/segment.parquet"]
)
def test_parcels_streams_and_rails_in_the_truth_need_not_be_found(data, truth):
    scores = evaluate(data / "cases/plain/map.gpkg", data / "cases" / truth)
    assert min(layer["f1"] for layer in scores.values()) > 0.99
