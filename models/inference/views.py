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
from ..decisiveness import PixelCounts, unfamiliar
from .engines import Engine
from .windows import trimmed

GAINS = 1.15, 1.3
"""The factors by which dark imagery is brightened, one after the other while each helps."""
SURER = 1.05
"""A view replaces a plainer one if it makes the model so many times as decisive."""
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


def choose_view(engine: Engine, bundle: Bundle, images: Sequence[np.ndarray]) -> View:
    """Return the view in which a model is surest of some imagery, if that is unfamiliar to it.

    Args:
        engine: Runs the model.
        bundle: Describes it.
        images: Each uint8 (bands, rows, columns), with 0 for no data.
    """
    images = [trimmed(image) for image in images if image[0].any()]

    @cache
    def counts(view: View) -> list[dict[str, PixelCounts]]:
        predict = view.of(engine).predict
        seen = (predict(image[None])[0] * (image[0] > 0) for image in images)
        return [PixelCounts.by_class(probabilities, bundle) for probabilities in seen]

    if not (names := unfamiliar(counts(AS_IT_IS), bundle)):
        return AS_IT_IS
    log.info("The model is unsure of this imagery. Trying it turned, mirrored and brighter.")

    def decisiveness(view: View) -> float:
        """Return that over the unfamiliar classes. A class of which it loses much counts 0."""
        totals = ([PixelCounts.total(counts(v), name) for v in (view, AS_IT_IS)] for name in names)
        return sum(now.decisiveness for now, plain in totals if now.sure >= KEPT * plain.sure)

    turned = (View(quarter_turns=n, is_mirrored=m) for m, n in product((False, True), range(4)))
    best = max(turned, key=decisiveness)
    if decisiveness(best) < SURER * decisiveness(AS_IT_IS):
        best = AS_IT_IS
    for gain in GAINS:
        brighter = best.model_copy(update={"gain": gain})
        if decisiveness(brighter) < SURER * decisiveness(best):
            break
        best = brighter
    return best
