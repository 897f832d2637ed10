"""What each address answers."""

import getpass
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from filelock import FileLock
from pydantic import NonNegativeInt, TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ...dags.reporting.progress import JobProgress
from ...results.layers import CANDIDATES, MAP, RESHAPES
from ...results.pictures import rasters
from ...results.pictures.chips import chip
from ...results.review import record
from ...results.view import View
from ..tiles import vectors
from . import features, replies
from .access import TOKEN, require_own_page
from .messages import POSTED, FeatureRequest, MovesRequest, SearchRequest, Selection, SheetRequest
from .replies import NOT_STORED, STATIC, THREADS, TILE_HEADERS
from .reviewing import Desk
from .state import page_state

HIGHEST_VECTOR_ZOOM = 17
"""TileJSON offers vectors up to it."""
PATIENCE_S = 2
"""A picture waits so long for a photo's source, and is then made from the job's grid."""
SINCE: TypeAdapter[int | None] = TypeAdapter(NonNegativeInt | None)
GONE = "The map no longer has that feature. Reload the page."


@dataclass
class Routes:
    """The server's endpoints.

    Attributes:
        current_view: Returns the run as it is now.
        progress: Returns how far the job has come.
        pool: The threads that answer. They last, as each must set up its own projections.
        desk: Answers for the review.
        desk_thread: The one thread that does so. Decisions take turns, and wait for no tile.
    """

    current_view: Callable[[], View]
    progress: Callable[[], JobProgress]
    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS))
    desk: Desk = field(default_factory=Desk)
    desk_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))

    def table(self) -> list[BaseRoute]:
        """Return the routes, in the order in which they are tried."""
        return [
            Route("/", self.page),
            Route("/tiles/{layer}.json", self._pooled(self.tile_json)),
            Route("/tiles/{layer}/{address:path}", self._pooled(self.tile)),
            Route("/report.html", self._pooled(self.report)),
            Route("/page/state", self._pooled(self.state)),
            Route("/page/feature/{layer}", self._pooled(self.feature)),
            Route("/page/search", self._pooled(self.search)),
            Route("/page/chip/{layer}", self._pooled(self.chip)),
            Route("/page/queue/{start:int}", self._pooled(self.queue, self.desk_thread)),
            Route("/page/progress", self._pooled(self.review_progress, self.desk_thread)),
            Route("/page/review", self.review, methods=["POST"]),
            Mount("/page", StaticFiles(directory=STATIC)),
        ]

    def warm_up(self) -> None:
        """Read the run once, so that a fault shows before the page is opened."""
        self.pool.submit(lambda: self.current_view().bounds).result()

    def page(self, request: Request) -> Response:
        """Return the page's HTML."""
        return replies.page(request, "index.html")

    def report(self, view: View, request: Request) -> Response:
        """Return the run's report, or 404 until it is written."""
        if view.folder.report.is_symlink() or not view.folder.report.is_file():
            raise HTTPException(404, "The report is written when the job ends.")
        return FileResponse(view.folder.report, headers=NOT_STORED)

    def tile(self, view: View, request: Request) -> Response:
        """Return a layer's tile at z/x/y. It is empty outside the area, and when zoomed far out.

        With `routine` in the query, the changes include the routine moves.
        """
        layer = _layer(request, *rasters.LAYERS, *vectors.LAYERS)
        z, window = replies.tile_window(request, view.grid)
        shown = z >= _lowest_zoom(view, layer) and window.meets(view.bounds)
        if layer in rasters.LAYERS:
            data, media_type = rasters.encode(
                rasters.draw(view, layer, window, patience_s=PATIENCE_S) if shown else None
            )
        else:
            detail, routine = z >= vectors.DETAIL_ZOOM, "routine" in request.query_params
            data = vectors.tile(view, layer, window, detail, routine) if shown else b""
            media_type = "application/vnd.mapbox-vector-tile"
        return Response(data, headers=TILE_HEADERS, media_type=media_type)

    def tile_json(self, view: View, request: Request) -> Response:
        """Return a layer's TileJSON."""
        layer = _layer(request, *rasters.LAYERS, *vectors.LAYERS)
        is_raster, lowest_zoom = layer in rasters.LAYERS, _lowest_zoom(view, layer)
        zooms = lowest_zoom, rasters.highest_zoom(view) if is_raster else HIGHEST_VECTOR_ZOOM
        credit = view.imagery_credit if is_raster else view.labels.credit
        description = replies.describe_tiles(request, layer, zooms, view.bounds, credit)
        if not is_raster:
            description["vector_layers"] = [{"id": layer, "fields": vectors.FIELDS}]
        return JSONResponse(description, headers=TILE_HEADERS)

    def state(self, view: View, request: Request) -> Response:
        """Return the `PageState`, with the decisions after the first `since`, if that is given."""
        since = SINCE.validate_python(request.query_params.get("since"))
        state = page_state(view, self.progress(), _reviewer(request), since)
        return JSONResponse(state.to_json(), headers=NOT_STORED)

    def feature(self, view: View, request: Request) -> Response:
        """Return the GeoJSON feature that the query names as a `FeatureRequest`, or null."""
        layer = _layer(request, *vectors.LAYERS)
        return JSONResponse(features.find(view, layer, _named(view, request)))

    def search(self, view: View, request: Request) -> Response:
        """Return the GeoJSON feature that the query names as a `SearchRequest`, or null."""
        wanted = SearchRequest.model_validate(_arguments(request), context=view.classes)
        return JSONResponse(features.search(view, wanted))

    def chip(self, view: View, request: Request) -> Response:
        """Return the `Chip` of the change that the query names."""
        layer = _layer(request, MAP, RESHAPES, CANDIDATES)
        if not (change := features.find_change(view, layer, _named(view, request))):
            raise HTTPException(404, GONE)
        return JSONResponse(chip(view, change, PATIENCE_S)._asdict())

    def queue(self, view: View, request: Request) -> Response:
        """Return a `Selection`'s `QueuePage` from `start` on, or with `back` up to there."""
        start, back = request.path_params["start"], "back" in request.query_params
        return JSONResponse(self.desk.queue(view, _selection(request), start, back)._asdict())

    def review_progress(self, view: View, request: Request) -> Response:
        """Return a `Selection`'s `ReviewProgress`."""
        return JSONResponse(self.desk.progress(view, _selection(request))._asdict())

    async def review(self, request: Request) -> Response:
        """Save one decision, several, or the choice about the moves, if it comes from the page."""
        body = await request.body()

        def save(view: View, _: Request) -> Response:
            require_own_page(request, view.folder_digest)
            posted = POSTED.validate_json(body, context=view.classes)
            reviewer = posted.reviewer or _reviewer(request)
            if isinstance(posted, MovesRequest):
                if view.trusts_map:
                    raise HTTPException(409, "This job trusts the map, so it has no moves to take.")
                with FileLock(view.folder.review_lock):
                    record(view.folder.review, {"moves": posted.moves, "reviewer": reviewer})
                return JSONResponse({"saved": True})
            decisions = posted.decisions if isinstance(posted, SheetRequest) else [posted]
            if (outcomes := self.desk.decide(view, decisions, reviewer)) is None:
                raise HTTPException(404, GONE)
            saved = all(outcome["saved"] for outcome in outcomes)
            return JSONResponse({"saved": saved, "outcomes": outcomes})

        return await self._pooled(save, self.desk_thread)(request)

    def _pooled(
        self, answer: Callable[[View, Request], Response], pool: ThreadPoolExecutor | None = None
    ) -> Callable[[Request], Awaitable[Response]]:
        """Return an endpoint that calls `answer` in a pool, and turns its errors into replies."""

        async def endpoint(request: Request) -> Response:
            return await replies.in_pool(
                pool or self.pool, lambda: answer(self.current_view(), request)
            )

        return endpoint


def _layer(request: Request, *known: str) -> str:
    if (layer := request.path_params["layer"]) not in known:
        raise HTTPException(404, f"The layers are {', '.join(known)}.")
    return layer


def _named(view: View, request: Request) -> FeatureRequest:
    return FeatureRequest.model_validate(_arguments(request), context=view.classes)


def _selection(request: Request) -> Selection:
    return Selection.model_validate(_arguments(request, "back"))


def _arguments(request: Request, *ignored: str) -> dict[str, str]:
    """Return a request's query, without the secret and the `ignored` names."""
    return {k: v for k, v in request.query_params.items() if k not in (TOKEN, *ignored)}


def _reviewer(request: Request) -> str:
    """Return who asks, for want of a name: this machine's user, or another machine's address."""
    address = request.client.host if request.client else ""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser() if address in ("127.0.0.1", "::1") else address
    return address


def _lowest_zoom(view: View, layer: str) -> int:
    return rasters.lowest_zoom(view) if layer in rasters.LAYERS else vectors.LOWEST_ZOOM
