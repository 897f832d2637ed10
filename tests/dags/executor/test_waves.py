"""The timetable, on stand-in stages whose pixels are entries in a set."""

from contextlib import suppress
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from mapmend.dags.executor.stage import Halo
from mapmend.dags.executor.waves import Waves, in_waves
from mapmend.tiling.grid import Block

from support import GRID


class Layer:
    """A stage and its store."""

    grid, title = GRID, "Stage"

    def __init__(self, blocks, sources=(), reach=0, drops=False, distant=None):
        self.blocks, self.done, self.pixels, self.distant = blocks, [], set(), distant or {}
        self.inputs = [(source, Halo(blocks=reach)) for source in sources]
        self.reach, self.dropped = reach, self if drops else None

    def distant_blocks(self):
        return self.distant

    def paths(self, block):
        return ["pixels"]

    def damage(self, block, unneeded):
        if block not in self.done:
            return ["record"]
        return [] if block in self.pixels or "pixels" in unneeded else ["pixels"]

    def drop(self, block):
        self.pixels.discard(block)

    def read_by(self, block):
        reaches = dict.fromkeys(self.distant.get(block, ()), 1) | {block: self.reach}
        return {
            other
            for other in self.blocks
            if any(
                max(abs(other.col - at.col), abs(other.row - at.row)) <= reaches[at]
                for at in reaches
            )
        }


class Bench:
    """An executor that checks what each task reads, and stops after so many."""

    def __init__(self, blocks, distant, patience=-1):
        self.image = image = Layer(blocks, drops=True)
        seen = Layer(blocks, [image], 1, drops=True)
        votes = Layer(blocks, [image, seen], 1, drops=True)
        offsets = Layer(blocks, [votes], 1)
        self.mended = Layer(blocks, [image, seen, offsets], 2, distant=distant)
        self.stages = [image, seen, votes, offsets, self.mended, Layer(blocks, [self.mended], 1)]
        self.patience, self.peak = patience, 0

    def run(self, size):
        for stage, blocks, _ in Waves(self.stages).run(size):
            for block in blocks:
                if self.patience == 0:
                    raise KeyboardInterrupt
                read = stage.read_by(block)
                assert all(read <= source.pixels for source, _ in stage.inputs)
                stage.done.append(block)
                stage.pixels.add(block)
                self.patience, self.peak = self.patience - 1, max(self.peak, len(self.image.pixels))


def strip(columns, rows=3):
    return [Block(*address) for address in product(range(-5, columns - 5), range(rows))]


blocks = st.sampled_from(strip(30))


@settings(max_examples=60)
@given(
    st.sets(blocks, min_size=1),
    st.dictionaries(blocks, st.lists(st.builds(Block, st.integers(-20, 40), st.integers(-9, 9)))),
    st.integers(1, 40),
    st.integers(0, 200),
)
def test_each_task_runs_once_and_has_what_it_reads(present, distant, size, patience):
    bench = Bench(sorted(present), distant, patience)
    with suppress(KeyboardInterrupt):
        bench.run(size)
    bench.patience = -1
    bench.run(size)
    assert all(sorted(stage.done) == sorted(present) for stage in bench.stages)
    assert not any(stage.pixels for stage in bench.stages if stage.dropped)


def test_the_pixels_on_disk_do_not_grow_with_the_area():
    short, long = Bench(strip(30), {}), Bench(strip(100), {})
    short.run(6)
    long.run(6)
    assert short.peak == long.peak <= 3 * 10


def test_a_lost_block_has_only_its_own_pixels_made_again():
    bench = Bench(strip(30), {})
    bench.run(6)
    bench.mended.done.remove(Block(10, 1))
    bench.run(6)
    assert {block.col for block in bench.image.done[90:]} == {*range(7, 14)}


def test_a_stage_that_reads_another_whole_waits_until_the_waves_are_over():
    bench = Bench(strip(3), {})
    labels, export = Layer(strip(3)), Layer(strip(3))
    export.inputs = [(bench.mended, None)]
    assert in_waves([labels, *bench.stages, export]) == bench.stages
