"""Showing imagery to a model the way round, and as bright, as it knows best.

A model learns on which side of a roof the shadow falls. Another flight has the sun elsewhere.
"""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from pydantic import BaseModel

from ..bundle import Bundle
from ..decisiveness import FEWEST_PIXELS, PixelCounts, unfamiliar
from ..turning import turned, turned_shape
from .engines import Engine
from .windows import STRIDE, trimmed

GAINS = 1.15, 1.3
"""The factors by which dark imagery is brightened, one after the other while each helps."""
SURER = 1.05
"""A view replaces a plainer one if it makes the model so many times as decisive."""
SURER_OF_NORTH = 1.03
"""The same for another guess at a bundle's north. The resampling already counts against it."""
KEPT = 0.8
"""A view must keep this share of the sure pixels: a model that sees little hesitates little."""
PLANE = -2, -1
"""The axes of rows and columns."""
log = logging.getLogger("mapmend")


class View(BaseModel, frozen=True):
    """What is done to imagery before a model sees it. Its prediction is turned back."""

    quarter_turns: int = 0
    """Anticlockwise."""
    is_mirrored: bool = False
    """From east to west, before it is turned."""
    gain: float = 1

    def __str__(self) -> str:
        words = {
            "mirrored": self.is_mirrored,
            f"turned by {90 * self.quarter_turns}°": self.quarter_turns,
            f"{self.gain - 1:.0%} brighter": self.gain != 1,
        }
        return ", ".join(word for word, is_done in words.items() if is_done)

    def of(self, engine: Engine) -> Engine:
        """Return an engine that looks at its images in this way."""
        levels = (np.arange(256) * self.gain).round().clip(max=255).astype(np.uint8)
        across = -1 if self.is_mirrored else 1

        def predict(images: np.ndarray) -> np.ndarray:
            shown = np.rot90(levels[images][..., ::across], self.quarter_turns, PLANE)
            seen = engine.predict(np.ascontiguousarray(shown))
            return np.rot90(seen, -self.quarter_turns, PLANE)[..., ::across]

        return engine if self == AS_IT_IS else engine._replace(predict=predict)


AS_IT_IS = View()
TURNS = [View(quarter_turns=n, is_mirrored=m) for m, n in product((False, True), range(4))]
"""The eight ways to turn and mirror an image."""


def turning(engine: Engine, degrees: float, scale: float = 1) -> Engine:
    """Return an engine that sees its images turned anticlockwise and enlarged, and undoes both."""

    def predict(images: np.ndarray) -> np.ndarray:
        seen = engine.predict(np.array([turned_whole(image, degrees, scale) for image in images]))
        return np.array([turned(planes, -degrees, images.shape[-2:], 1 / scale) for planes in seen])

    return engine if (degrees, scale) == (0, 1) else engine._replace(predict=predict)


def turned_whole(image: np.ndarray, degrees: float, scale: float = 1) -> np.ndarray:
    """Return (bands, rows, columns) turned and enlarged, in a frame that a network can take."""
    if (degrees, scale) == (0, 1):
        return image
    return turned(image, degrees, turned_shape(image.shape, degrees, STRIDE, scale), scale)


def choose_turn(
    engine: Engine, bundle: Bundle, images: Sequence[np.ndarray], turns: Sequence[float]
) -> float:
    """Return the turn, in degrees anticlockwise, that makes a model clearly surer, or else 0.

    Args:
        engine: Runs the model.
        bundle: Describes it.
        images: Each uint8 (bands, rows, columns), with 0 for no data.
        turns: Those to try.
    """
    plain = _totals(engine, bundle, images)
    if sum(one.possible for one in plain) < FEWEST_PIXELS:
        return 0
    scores = {0.0: SURER_OF_NORTH * _decisiveness(plain, plain)}
    for degrees in filter(None, turns):
        scores[degrees] = _decisiveness(_totals(turning(engine, degrees), bundle, images), plain)
    return max(scores, key=scores.__getitem__)


def sureness(
    engines: Sequence[Engine], bundle: Bundle, images: Sequence[np.ndarray]
) -> list[float]:
    """Return each engine's decisiveness on some images, summed over a bundle's classes.

    A class of which an engine sees much less than the first one does counts 0.
    """
    totals = [_totals(engine, bundle, images) for engine in engines]
    return [_decisiveness(one, totals[0]) for one in totals]


def choose_view(engine: Engine, bundle: Bundle, images: Sequence[np.ndarray]) -> View:
    """Return the view in which a model is surest of some imagery, if it may not be the plain one.

    That is where the imagery is unfamiliar, or the model is about as sure of it upside down. A
    model can be sure and wrong when the sun stands elsewhere, but is then surer in another view.

    Args:
        engine: Runs the model.
        bundle: Describes it.
        images: Each uint8 (bands, rows, columns), with 0 for no data.
    """

    @cache
    def counts(view: View) -> list[dict[str, PixelCounts]]:
        return _counts(view.of(engine), bundle, images)

    plain = {name: PixelCounts.total(counts(AS_IT_IS), name) for name in bundle.decisiveness}
    plain = {name: total for name, total in plain.items() if total.possible >= FEWEST_PIXELS}

    def decisiveness(view: View) -> float:
        totals = [PixelCounts.total(counts(view), name) for name in plain]
        return _decisiveness(totals, [*plain.values()])

    if not plain or (
        not unfamiliar(counts(AS_IT_IS), bundle)
        and decisiveness(AS_IT_IS) >= SURER * decisiveness(View(quarter_turns=2))
    ):
        return AS_IT_IS
    log.debug("Trying the imagery turned, mirrored and brighter.")
    best = max(TURNS, key=decisiveness)
    if decisiveness(best) < SURER * decisiveness(AS_IT_IS):
        best = AS_IT_IS
    for gain in GAINS:
        brighter = best.model_copy(update={"gain": gain})
        if decisiveness(brighter) < SURER * decisiveness(best):
            break
        best = brighter
    return best


def _counts(
    engine: Engine, bundle: Bundle, images: Sequence[np.ndarray]
) -> list[dict[str, PixelCounts]]:
    """Return, for each image with data, each class's possible and sure pixels."""
    filled = (trimmed(image) for image in images if image[0].any())
    seen = (engine.predict(image[None])[0] * (image[0] > 0) for image in filled)
    return [PixelCounts.by_class(probabilities, bundle) for probabilities in seen]


def _totals(engine: Engine, bundle: Bundle, images: Sequence[np.ndarray]) -> list[PixelCounts]:
    """Return each of a bundle's classes' possible and sure pixels, over all images."""
    parts = _counts(engine, bundle, images)
    return [PixelCounts.total(parts, name) for name in bundle.classes]


def _decisiveness(counts: Sequence[PixelCounts], plain: Sequence[PixelCounts]) -> float:
    """Return the sum over some classes. One that lost many of its `plain` sure pixels counts 0."""
    return sum(now.decisiveness for now, then in zip(counts, plain) if now.sure >= KEPT * then.sure)
