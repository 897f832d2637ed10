"""Losing or garbling files of a run folder, as a purge, a broken copy or a bad disk does."""

import os
import random
import re
from collections import defaultdict

from mapmend.dags import MapmendError

MAP = "buildings.geojson", "roads.geojson", "changes.geojson"
PUBLISHED = *MAP, "model/model.safetensors", "model/model.json"


def by_kind(folder):
    """The files that are not empty, in lists of those that differ only in their block."""
    kinds = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.stat().st_size and path.name != "run.log":
            kinds[re.sub(r"-?\d+_-?\d+", "", str(path.relative_to(folder)))].append(path)
    return [*kinds.values()]


def garble(path, rng):
    """Change one digit of a text, or turn over a run of bytes. The size and the time stay."""
    data, before = bytearray(path.read_bytes()), path.stat()
    if path.suffix in (".json", ".geojsonl", ".examples") and rng.random() < 0.8:
        place = rng.choice([digit.start() for digit in re.finditer(rb"\d", data)])
        data[place] = rng.choice([digit for digit in b"123456789" if digit != data[place]])
    else:
        start = rng.randrange(len(data))
        run = slice(start, start + rng.choice([1, 1 + len(data) // 4]))
        data[run] = bytes(byte ^ 0x55 for byte in data[run])
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def garble_any(folder, seed):
    """Garble one work file, and return it in a list. Every kind of file is as likely."""
    rng = random.Random(seed)
    garble(path := rng.choice(rng.choice(by_kind(folder / "work"))), rng)
    return [path]


def damage(folder, seed):
    """Delete or cut short one to three files, and return them. Every kind of file is as likely."""
    rng = random.Random(seed)
    paths = [rng.choice(files) for files in rng.sample(by_kind(folder), rng.randint(1, 3))]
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
