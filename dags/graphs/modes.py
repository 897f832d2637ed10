"""The three graphs. Each builds the stages of one round, and computes nothing."""

from ...core.folder import RunFolder
from ...pipeline.mend.block import Policy
from ..executor.scope import Scope
from ..jobs.plan import Plan
from ..stages.dates.carry import CarryLabels
from ..stages.dates.reconcile import Reconcile
from ..stages.dates.register import MeasureOffset, MeasureSimilarity, Register
from ..stages.inputs.imagery import TileImagery
from ..stages.sight import Sight
from .rounds import Mapping, Round
from .wiring import Wiring


def next_round(folder: RunFolder, plan: Plan, previous: Round | None = None) -> Round:
    """Return the round of a job that follows another, or its first."""
    graph = compare if len(plan.photos) > 1 else mend if plan.job.rounds else predict
    return graph(Wiring(folder, plan, previous))


def predict(job: Wiring) -> Round:
    """Return the one round of a job whose map is what a network sees."""
    scope = job.trial if job.final.drops_pixels else job.final
    [photo] = job.photos(scope)
    shift = job.shift(None)
    network = job.network(targets := job.prepare(photo, shift))
    assess = job.assess(job.predict(scope, photo, network), shift)

    def mapping(scope: Scope, _: Policy) -> Mapping:
        [photo] = job.photos(scope)
        return Mapping((photo,), job.detect(job.predict(scope, photo, network), assess))

    return job.round([targets], [network], mapping(scope, Policy()), mapping)


def mend(job: Wiring) -> Round:
    """Return a round of a job that mends its labels against one photo."""
    [photo] = job.photos(job.trial)
    shift = job.shift(photo)
    network = job.network(targets := job.prepare(photo, shift))
    assess = job.assess(probabilities := job.predict(job.trial, photo, network), shift)
    classifiers = job.classifiers(job.sight(probabilities, assess))

    def mapping(scope: Scope, policy: Policy) -> Mapping:
        [photo] = job.photos(scope)
        sight = job.sight(job.predict(scope, photo, network), assess)
        mended = job.mend(sight, classifiers, policy)
        return Mapping((photo,), sight.detections, (mended,), classifiers)

    return job.round([targets], [network], mapping(job.trial, Policy()), mapping)


def compare(job: Wiring) -> Round:
    """Return a round of a job that mends its labels against two photos, and compares the maps."""

    def photos(scope: Scope) -> tuple[TileImagery, Register, MeasureSimilarity]:
        earlier, tiled = job.photos(scope)
        later = Register(tiled.scope, earlier, tiled)
        return earlier, later, MeasureSimilarity(earlier.scope, earlier, later)

    earlier, later, similarity = photos(job.trial)
    shift = job.shift(earlier)
    carried = job.prepare(later, shift, date=1, kind=CarryLabels, similarity=similarity)
    network = job.network(targets := job.prepare(earlier, shift), carried)
    assess = job.assess(job.predict(job.trial, earlier, network), shift)

    def sights(scope: Scope) -> tuple[Sight, Sight]:
        earlier, later, _ = photos(scope)
        old = job.sight(job.predict(scope, earlier, network), assess)
        return old, job.sight(job.predict(scope, later, network), assess, old.align)

    classifiers = [job.classifiers(sight) for sight in sights(job.trial)]

    def mapping(scope: Scope, policy: Policy) -> Mapping:
        (old, new), (earlier, later, similarity) = sights(scope), photos(scope)
        before, after = (job.mend(*both, policy) for both in zip((old, new), classifiers))
        compared = Reconcile(
            scope, new, job.labels, job.census, policy, old, before, after, similarity
        )
        return Mapping((earlier, later), new.detections, (before, compared), classifiers[0])

    offset, trial = MeasureOffset(later.scope, later), mapping(job.trial, Policy())
    return job.round([targets, carried], [network], trial, mapping, offset)
