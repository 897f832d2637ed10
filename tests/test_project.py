import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from support import ROOT

LAYERS = [
    "api",
    "cli",
    "preview",
    "dags",
    "results",
    "pipeline",
    "sources",
    "tiling",
    "models",
    "core",
]
GEO = {"rasterio", "geopandas", "shapely", "pyproj", "pyogrio"}
DASK = {"dask", "distributed"}
BANNED = {
    "preview": DASK | {"torch"},
    "results": DASK | {"torch"},
    "pipeline": DASK,
    "sources": DASK | {"torch"},
    "tiling": DASK | {"torch"},
    "models": DASK | GEO,
    "core": DASK | GEO | {"torch"},
}
SUBFOLDERS = {
    "dags": ["reporting", "planning", "migration", "graphs", "stages", "executor", "jobs"]
}
"""Of these, too, each imports only those after it."""
SOURCES = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def module_of(path):
    return ("mapmend", *path.relative_to(ROOT).with_suffix("").parts)


def imported(path):
    """Every module that a file imports, also inside a function, as a tuple of names."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = module_of(path)[: -node.level] if node.level else ()
            module = (*start, *(node.module.split(".") if node.module else ()))
            yield from ((*module, alias.name) for alias in node.names)


def sibling_imports():
    """For each module or subfolder, those beside it that anything in it imports."""
    graph = defaultdict(set)
    for path in (path for path in SOURCES if path.name != "__init__.py"):
        ours = module_of(path)
        for theirs in (module for module in imported(path) if module[0] == "mapmend"):
            depth = next(n for n, (a, b) in enumerate(zip(ours, theirs), 1) if a != b)
            graph[ours[:depth]].add(theirs[:depth])
    return graph


def test_no_imports_run_in_a_circle():
    graph = sibling_imports()
    assert ("mapmend", "dags", "stages") in graph["mapmend", "dags", "graphs"]
    TopologicalSorter(graph).prepare()


def test_imports_run_down_and_never_up():
    graph = sibling_imports()
    for parent, order in [((), LAYERS), *(((name,), o) for name, o in SUBFOLDERS.items())]:
        nodes = [("mapmend", *parent, name) for name in order]
        for position, node in enumerate(nodes):
            assert not graph[node] & {*nodes[:position]}, node
    assert ("mapmend", "models") not in graph["mapmend", "tiling"]


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_keeps_to_its_libraries(layer):
    names = {module[0] for path in (ROOT / layer).rglob("*.py") for module in imported(path)}
    assert names and not names & {"pickle", *BANNED.get(layer, ())}


def test_only_the_migration_names_an_older_format():
    older = re.compile(r"version[ _]1|25aeef1|d2578c0|earlier mapmend", re.IGNORECASE)
    naming = {path.relative_to(ROOT).parent for path in SOURCES if older.search(path.read_text())}
    assert naming == {Path("dags/migration")}


def test_importing_the_package_loads_nothing_else():
    program = "import sys, mapmend; print([name for name in sys.modules if 'mapmend.' in name])"
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, check=True)
    assert done.stdout.strip() == b"[]"


def test_no_folder_has_too_many_modules_to_take_in():
    sizes = Counter(path.parent for path in SOURCES if path.name != "__init__.py")
    assert max(sizes.values()) <= 12, sizes.most_common(1)


@pytest.mark.slow
def test_the_wheel_holds_every_source_file_and_nothing_else(tmp_path):
    for name in "pyproject.toml", "README.md", "LICENSE", "__init__.py":
        shutil.copy(ROOT / name, tmp_path)
    for name in *LAYERS, "tests":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = (path for layer in LAYERS for path in (tmp_path / layer).rglob("*.*"))
    expected = {f"mapmend/{path.relative_to(tmp_path)}" for path in files}
    expected.add("mapmend/__init__.py")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected


def test_the_conda_environment_lists_every_dependency():
    conda = {
        "dask[distributed]": "distributed",
        "geopandas": "geopandas-base",
        "huggingface-hub": "huggingface_hub",
        "matplotlib": "matplotlib-base",
        "psycopg[binary]": "psycopg",
        "torch": "pytorch",
    }
    listed = re.findall(r"^ +- (.+)$", (ROOT / "environment.yml").read_text(), re.M)
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        name, version = line.split(">=")
        assert f"{conda.get(name, name)}>={version}" in listed


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_no_link_outside_the_site_is_dead(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / name).read_text()):
        assert (ROOT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", (ROOT / (path or name)).read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}
