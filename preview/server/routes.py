"""What each address answers."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ...core.errors import explain
from ...core.files import key, read_json
from ...pipeline.review import Review, record
from ..tiles import rasters, vectors
from ..tiles.window import Window
from ..view import View
from . import reviewing

STATIC = Path(__file__).parents[1] / "static"
HIGHEST_ZOOM = 24
THREADS = 3
ADDRESS = re.compile(r"([0-9]{1,2})/([0-9]{1,8})/([0-9]{1,8})(\.(png|jpg|pbf|mvt))?")
SHARED = {"Access-Control-Allow-Origin": "*", "Cache-Control": "no-cache"}
"""Editors such as iD fetch tiles from their own pages. Nothing else is open to other sites."""
POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
WORD: TypeAdapter[Any] = TypeAdapter(reviewing.Decision | reviewing.Moves)


@dataclass
class Routes:
    look: Callable[[], View]
    progress: Callable[[], dict[str, Any]]
    token: str = field(default_factory=secrets.token_urlsafe)
    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS))
    """Lasting threads, as each must set up its own projections."""

    def table(self) -> list[BaseRoute]:
        return [
            Route("/", self.page),
            Route("/tiles/{layer}.json", self._pooled(self.tile_json)),
            Route("/tiles/{layer}/{address:path}", self._pooled(self.tile)),
            Route("/report.html", self._pooled(self.report)),
            Route("/page/state", self._pooled(self.state)),
            Route("/page/feature/{layer}", self._pooled(self.feature)),
            Route("/page/queue/{start:int}", self._pooled(self.queue)),
            Route("/page/review", self.review, methods=["POST"]),
            Mount("/page", StaticFiles(directory=STATIC)),
        ]

    def page(self, request: Request) -> Response:
        return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": POLICY})

    def report(self, view: View, request: Request) -> Response:
        if view.folder.report.is_symlink() or not view.folder.report.is_file():
            raise HTTPException(404, "The report is written when the job ends.")
        return FileResponse(view.folder.report)

    def tile(self, view: View, request: Request) -> Response:
        layer = _layer(request, *rasters.LAYERS, *vectors.LAYERS)
        if not (address := ADDRESS.fullmatch(request.path_params["address"])):
            raise HTTPException(400, "A tile's address is three whole numbers: z/x/y.")
        z, x, y = map(int, address.groups()[:3])
        if z > HIGHEST_ZOOM or max(x, y) >= 2**z:
            raise HTTPException(404, f"There is no tile {z}/{x}/{y}.")
        window = Window.tile(z, x, y, view.grid)
        shown = z >= _lowest_zoom(view, layer) and window.meets(view.bounds)
        if layer in rasters.LAYERS:
            data, kind = rasters.encode(rasters.draw(view, layer, window) if shown else None)
            return Response(data, headers=SHARED, media_type=kind)
        data = vectors.tile(view, layer, window, z >= vectors.DETAIL_ZOOM) if shown else b""
        return Response(data, headers=SHARED, media_type="application/vnd.mapbox-vector-tile")

    def tile_json(self, view: View, request: Request) -> Response:
        layer = _layer(request, *rasters.LAYERS, *vectors.LAYERS)
        raster = layer in rasters.LAYERS
        description = {
            "tilejson": "3.0.0",
            "name": layer,
            "tiles": [f"{request.base_url}tiles/{layer}/{{z}}/{{x}}/{{y}}"],
            "minzoom": _lowest_zoom(view, layer),
            "maxzoom": rasters.lowest_zoom(view) + 10 if raster else 17,
            "bounds": view.bounds,
            "attribution": view.imagery_credit if raster else view.labels_credit,
        }
        fields = {} if raster else {"vector_layers": [{"id": layer, "fields": vectors.FIELDS}]}
        return JSONResponse(description | fields, headers=SHARED)

    def state(self, view: View, request: Request) -> Response:
        progress, folder = self.progress(), view.folder
        metrics = read_json(folder.metrics) if folder.metrics.exists() else {}
        blocks = [row for row in progress["stages"] if not row["stage"].lower().endswith("train")]
        years = sorted({scene.date[:4] for scene in view.scenes if scene.date})
        imagery = view.imagery_credit or f"Imagery: {len(view.scenes):,} scene(s) given to the job"
        if not view.keeps_pixels:
            imagery = f"Vectors only: this job was too large to keep its pixels. {imagery}"
        decided = Review(folder.review, view.grid.crs).moves
        state = {
            "name": folder.root.name,
            "run": key(str(folder.root)),
            "bounds": view.outline.bounds,
            "outline": shapely.geometry.mapping(view.outline),
            "credits": [", ".join([imagery, *years]), view.labels_credit],
            "mends": view.mends,
            "moves": view.moves if decided is None else decided,
            "counts": metrics.get("map"),
            "finished": progress["finished"],
            "stage": next((row for row in progress["stages"] if row["done"] < row["total"]), None),
            "revision": key(blocks, [store.folder.name for store in view.maps[-1:]]),
            "token": self.token,
        }
        return JSONResponse(state, headers={"Cache-Control": "no-store"})

    def feature(self, view: View, request: Request) -> Response:
        named = reviewing.Named.model_validate(dict(request.query_params))
        return JSONResponse(reviewing.find(view, _layer(request, *vectors.LAYERS), named))

    def queue(self, view: View, request: Request) -> Response:
        start, back = request.path_params["start"], "back" in request.query_params
        start = min(start, len(view.blocks) - 1) if back else start
        return JSONResponse(reviewing.queue(view, start, -1 if back else 1))

    async def review(self, request: Request) -> Response:
        """Another site can neither read the token nor send it."""
        own, token = str(request.base_url).rstrip("/"), request.headers.get("X-Review-Token", "")
        known = secrets.compare_digest(token.encode(), self.token.encode())
        if not known or request.headers.get("Origin", own) != own:
            raise HTTPException(403, "Decisions are taken only from the preview's own page.")
        body = await request.body()

        def save(view: View, _: Request) -> Response:
            if isinstance(word := WORD.validate_json(body), reviewing.Moves):
                record(view.folder.review, word.model_dump())
            elif not reviewing.decide(view, word):
                raise HTTPException(404, "The map no longer has that feature. Reload the page.")
            return JSONResponse({"saved": True})

        return await self._pooled(save)(request)

    def _pooled(
        self, answer: Callable[[View, Request], Response]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            work = self.pool.submit(lambda: answer(self.look(), request))
            try:
                return await asyncio.wrap_future(work)
            except ValidationError as error:
                raise HTTPException(400, error.errors()[0]["msg"]) from None
            except OSError as error:
                raise HTTPException(500, explain(error)) from None

        return endpoint


def _layer(request: Request, *known: str) -> str:
    if (layer := request.path_params["layer"]) not in known:
        raise HTTPException(404, f"The layers are {', '.join(known)}.")
    return layer


def _lowest_zoom(view: View, layer: str) -> int:
    return rasters.lowest_zoom(view) if layer in rasters.LAYERS else vectors.LOWEST_ZOOM
