"""What the preview and the drawing page answer alike: the page, tiles and errors."""

import asyncio
import re
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ...core.errors import MapmendError, explain
from ...results.pictures.window import Window
from ...tiling.grid import Grid
from .access import TOKEN, secret_query
from .deciding import BadShapeError

STATIC = Path(__file__).parents[1] / "static"
THREADS = 3
"""How many requests are worked on at once."""
HIGHEST_ZOOM = 24
"""No tile above it is answered."""
RASTER_ZOOMS = 10
"""TileJSON offers so many zooms above a raster's lowest."""
TILE_ADDRESS = re.compile(r"([0-9]{1,2})/([0-9]{1,8})/([0-9]{1,8})(\.(png|jpg|pbf|mvt))?")
TILE_HEADERS = {"Access-Control-Allow-Origin": "*", "Cache-Control": "no-cache"}
"""Let a site that was given the secret, such as the editor iD, read tiles and nothing else."""
NOT_STORED = {"Cache-Control": "no-store"}
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' 'nonce-{nonce}'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'"
)
PAGES = Environment(loader=FileSystemLoader(STATIC), autoescape=True, undefined=StrictUndefined)


def page(request: Request, name: str) -> Response:
    """Return an HTML template of `STATIC`, which may load nothing from elsewhere.

    Its import map adds the secret to the address of each module that a script imports.
    """
    query, nonce = secret_query(request.query_params[TOKEN]), secrets.token_hex()
    modules = [f"./page/{path.relative_to(STATIC).as_posix()}" for path in STATIC.rglob("*.*js")]
    imports = {module: module + query for module in modules}
    imports["terra-draw"] = imports["./page/terra_draw/terra-draw.modern.js"]
    html = PAGES.get_template(name).render(query=query, imports=imports, nonce=nonce)
    policy = CONTENT_SECURITY_POLICY.format(nonce=nonce)
    return HTMLResponse(html, headers={"Content-Security-Policy": policy} | NOT_STORED)


async def in_pool(pool: ThreadPoolExecutor, answer: Callable[[], Response]) -> Response:
    """Call `answer` in a pool, and turn its errors into replies."""
    try:
        return await asyncio.wrap_future(pool.submit(answer))
    except ValidationError as error:
        raise HTTPException(400, error.errors()[0]["msg"]) from None
    except BadShapeError as error:
        raise HTTPException(422, str(error)) from None
    except MapmendError as error:
        raise HTTPException(500, str(error)) from None
    except OSError as error:
        raise HTTPException(500, explain(error)) from None


def tile_window(request: Request, grid: Grid) -> tuple[int, Window]:
    """Return the zoom and the ground of the tile whose z/x/y is the path's `address`."""
    if not (address := TILE_ADDRESS.fullmatch(request.path_params["address"])):
        raise HTTPException(400, "A tile's address is three whole numbers: z/x/y.")
    z, x, y = map(int, address.groups()[:3])
    if z > HIGHEST_ZOOM or max(x, y) >= 2**z:
        raise HTTPException(404, f"There is no tile {z}/{x}/{y}.")
    return z, Window.tile(z, x, y, grid)


def describe_tiles(
    request: Request, layer: str, zooms: tuple[int, int], bounds: tuple[float, ...], credit: str
) -> dict[str, Any]:
    """Return the TileJSON of a layer with a lowest and a highest zoom, and bounds in degrees."""
    query = secret_query(request.query_params[TOKEN])
    query += "&routine" if "routine" in request.query_params else ""
    return {
        "tilejson": "3.0.0",
        "name": layer,
        "tiles": [f"{request.base_url}tiles/{layer}/{{z}}/{{x}}/{{y}}{query}"],
        "minzoom": zooms[0],
        "maxzoom": zooms[1],
        "bounds": bounds,
        "attribution": credit,
    }
