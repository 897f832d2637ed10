"""Losing files of a run folder, as a purge of scratch space or a broken copy does."""

import os
import random
import re
from collections import defaultdict

from mapmend.dags import MapmendError

MAP = "buildings.geojson", "roads.geojson", "changes.geojson"
PUBLISHED = *MAP, "model/model.safetensors", "model/model.json"


def damage(folder, seed):
    """Delete or cut short one to three files, and return them. Every kind of file is as likely."""
    rng, kinds = random.Random(seed), defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.stat().st_size:
            kinds[re.sub(r"-?\d+_-?\d+", "", str(path.relative_to(folder)))].append(path)
    kinds.pop("run.log", None)
    paths = [rng.choice(files) for files in rng.sample([*kinds.values()], rng.randint(1, 3))]
    for path in paths:
        if rng.random() < 0.5:
            path.unlink()
        else:
            data = path.read_bytes()
            anywhere = rng.randrange(len(data) - 1)
            os.truncate(path, rng.choice([0, anywhere, data.rfind(b"\n", 0, anywhere) + 1]))
    return paths


def outcome(command, folder, unbroken, damaged):
    """Run a command on a damaged folder. Return `healed`, `named`, or what went wrong."""
    try:
        command(folder)
    except MapmendError as error:
        line = str(error)
        is_named = "\n" not in line and any(str(path) in line for path in damaged)
        return "named" if is_named else f"no file is named: {line}"
    same = all((folder / n).read_bytes() == (unbroken / n).read_bytes() for n in PUBLISHED)
    return "healed" if same else "wrong map"
