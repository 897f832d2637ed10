"""The last release, as a baseline. It comes from this repository's history."""

import compileall
import io
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from typing import Any

RELEASE = "d2578c0"


def released(folder: Path) -> list[Any]:
    """Unpack the release into a folder, and return the command that runs it in this environment."""
    if not (source := folder / "mapmend").exists():
        archive = subprocess.check_output(
            ["git", "archive", RELEASE], cwd=Path(__file__).parents[1]
        )
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
        compileall.compile_dir(source, quiet=1)
    script = tomllib.loads((source / "pyproject.toml").read_text())["project"]["scripts"]["mapmend"]
    start = "from {} import {} as main; main()".format(*script.split(":"))
    return ["env", f"PYTHONPATH={folder.absolute()}", sys.executable, "-P", "-c", start]
