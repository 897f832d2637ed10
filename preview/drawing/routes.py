"""What each address answers while the user draws."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import shapely
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ...core.files import key
from ...core.records import JsonModel
from ...results.pictures import rasters
from ...results.pictures.rasters import IMAGERY_LAYER
from ...tiling.antimeridian import continuous
from ..server import replies
from ..server.access import require_own_page
from ..server.messages import Message
from ..server.replies import NOT_STORED, RASTER_ZOOMS, STATIC, THREADS, TILE_HEADERS
from .examples import Examples, Shape
from .photo import Photo


class DrawingState(JsonModel, frozen=True):
    """The drawing as it is on disk. `name`, `run`, `bounds` and `outline` are as in `PageState`."""

    name: str
    run: str
    bounds: tuple[float, ...]
    outline: dict[str, Any]
    credit: str
    shapes: list[Shape]
    counts: list[dict[str, Any]]
    """The `Count` of each class that may be drawn."""
    command: str
    """The one that maps the rest."""


class Edit(Message):
    """A shape to delete, one to save, or one in place of another. A second try changes nothing."""

    remove: Shape | None = None
    add: Shape | None = None


@dataclass
class DrawingRoutes:
    """The server's endpoints.

    Attributes:
        photo: What is drawn on.
        examples: Where the shapes go.
        command: The one that maps the rest.
        pool: The threads that draw tiles.
        files_thread: The one that reads and writes the shapes, and so waits for no tile.
    """

    photo: Photo
    examples: Examples
    command: str
    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS))
    files_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))

    def table(self) -> list[BaseRoute]:
        """Return the routes, in the order in which they are tried."""
        return [
            Route("/", lambda request: replies.page(request, "draw/index.html")),
            Route(f"/tiles/{IMAGERY_LAYER}.json", self.tile_json),
            Route(f"/tiles/{IMAGERY_LAYER}/{{address:path}}", self.tile),
            Route("/page/state", self.state),
            Route("/page/edit", self.edit, methods=["POST"]),
            Mount("/page", StaticFiles(directory=STATIC)),
        ]

    def tile_json(self, request: Request) -> Response:
        """Return the imagery's TileJSON."""
        photo = self.photo
        zooms, bounds = (photo.lowest_zoom, photo.lowest_zoom + RASTER_ZOOMS), photo.outline.bounds
        description = replies.describe_tiles(request, IMAGERY_LAYER, zooms, bounds, photo.credit)
        return JSONResponse(description, headers=TILE_HEADERS)

    async def tile(self, request: Request) -> Response:
        """Return the tile at z/x/y. It is empty off the imagery, and when zoomed far out."""
        photo = self.photo
        z, window = replies.tile_window(request, photo.grid)

        def draw() -> Response:
            shown = z >= photo.lowest_zoom and window.meets(photo.outline.bounds)
            data, media_type = rasters.encode(photo.draw(window) if shown else None)
            return Response(data, headers=TILE_HEADERS, media_type=media_type)

        return await replies.in_pool(self.pool, draw)

    async def state(self, request: Request) -> Response:
        """Return the `DrawingState`."""
        return await replies.in_pool(self.files_thread, self._state)

    async def edit(self, request: Request) -> Response:
        """Make an `Edit` on disk, if it comes from the page."""
        require_own_page(request, self._digest)
        body = await request.body()

        def save() -> Response:
            edit = Edit.model_validate_json(body)
            self.examples.edit(edit.remove, edit.add)
            return JSONResponse({"saved": True})

        return await replies.in_pool(self.files_thread, save)

    @property
    def _digest(self) -> str:
        return key(str(self.examples.labels))

    def _state(self) -> Response:
        folder, shapes = self.examples.labels.parent, self.examples.shapes()
        state = DrawingState(
            name=folder.name,
            run=self._digest,
            bounds=continuous(self.photo.outline).bounds,
            outline=shapely.geometry.mapping(self.photo.outline),
            credit=self.photo.credit,
            shapes=shapes,
            counts=[count._asdict() for count in self.examples.counts(shapes)],
            command=self.command,
        )
        return JSONResponse(state.to_json(), headers=NOT_STORED)
