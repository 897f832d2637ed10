"""`mapmend apply`: reading a target, deciding its edits, making them and saying what was done."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import shapely

from ...core.errors import InputError
from ..finished import FinishedMap
from ..writers.accepted import log_undecided
from ..writers.database.changes import ClassChanges, log_moves, takes_routine
from ..writers.database.edits import Edit
from ..writers.database.sources import lines_beyond
from .deciding import Decided, Decider
from .finding import Finder
from .ledger import Ledger, Written
from .matching import Matches
from .rows import RowEdit, digest
from .target import Made, Target

log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class ApplyOptions:
    """Which edits a user asks for.

    Attributes:
        dry_run: Whether to try them, and keep none.
        unreviewed: Whether to take undecided changes too.
        routine: Whether to take the routine moves too.
    """

    dry_run: bool = False
    unreviewed: bool = False
    routine: bool = False


def apply_edits(
    finished: FinishedMap, database: Target, ledger: Ledger, options: ApplyOptions
) -> Decided:
    """Make a map's accepted edits in a database, all or none, and log and return them."""
    finished = replace(finished, takes_unreviewed=options.unreviewed, takes_routine=options.routine)
    with database.opened(options.dry_run) as target:
        finder = Finder(target, finished, ledger)
        matches, classes = finder.find()
        finished = _in_frame_of(matches, finished)
        log_undecided(finished)
        log_moves(finished)
        crs = finished.view.crs
        decider, staying = Decider(matches, crs), _staying_lines(matches, crs)
        for feature_class in finished.view.classes:
            changes = ClassChanges(finished, feature_class, staying)
            if feature_class in classes:
                decider.decide(changes, finder.is_spread(feature_class))
            elif count := len(changes.additions) + sum(c.is_edit for c in changes.labels.values()):
                words = "%s lacks the %s that the job read, so %d change(s) to them are not made."
                log.warning(f"Warning: {words}", target.name, feature_class.layer, count)
        if edits := decider.decided.edits:
            with target.making(edits, matches.tables) as rows:
                if not options.dry_run:
                    call = ledger.labels, target.name, takes_routine(finished)
                    ledger.add(_written(edit, made, *call) for edit, made in zip(edits, rows))
    _log(decider.decided, database.name, options.dry_run)
    return decider.decided


def _in_frame_of(matches: Matches, finished: FinishedMap) -> FinishedMap:
    """Return the map with the routine moves if the target has them, so that new edits fit it."""
    has_moves = any(one.written and one.written.is_routine for one in matches.found.values())
    if not has_moves or takes_routine(finished):
        return finished
    if not finished.view.map.is_moved:
        raise InputError(
            "An earlier `apply --routine` moved this target onto the imagery, and the map now "
            "leaves the moves. Take them again in `mapmend serve`."
        )
    log.info("An earlier call made the routine moves in this target, so this one takes them too.")
    return replace(finished, takes_routine=True)


def _staying_lines(matches: Matches, crs: str) -> list[shapely.Geometry]:
    """Return the lines that no routine move may leave behind: other people's, and those outside."""
    changed = (one.row for one in matches.found.values() if one.is_changed and not one.written)
    geometries = [row.label.geometry for row in (*matches.strangers, *changed)]
    beyond = lines_beyond([table.source for table in matches.tables], crs)
    return [*beyond, *(geometry for geometry in geometries if not geometry.area)]


def _written(edit: RowEdit, made: Made, labels: str, target: str, is_routine: bool) -> Written:
    return Written(
        labels=labels,
        target=target,
        table=edit.table.name,
        edit=edit.edit,
        slot=edit.slot,
        is_routine=is_routine,
        shape=digest(edit.wkb),
        given=edit.given.hex(),
        **made._asdict(),
    )


def _log(decided: Decided, target: str, is_dry_run: bool) -> None:
    """Log each change that is left, and the counts of the edits by layer."""
    for sentence in decided.left:
        log.info("%s", sentence)
    for name in dict.fromkeys(edit.table.name for edit in decided.edits):
        counts = Counter(edit.edit for edit in decided.edits if edit.table.name == name)
        log.info("%s: %s.", name, ", ".join(f"{counts[edit]:,} {edit}(s)" for edit in Edit))
    outcome = f"{len(decided.edits):,} edit(s) in {target}"
    outcome = f"A real run would make {outcome}" if is_dry_run else f"Made {outcome}"
    words = "%s; %s change(s) were there already, and %s are left."
    log.info(words, outcome, f"{decided.made:,}", f"{len(decided.left):,}")
