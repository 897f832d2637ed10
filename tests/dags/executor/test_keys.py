from mapmend.dags.executor.keys import SUMMARY, Key


def chain(first=1, second=1, setting=0):
    upstream = Key.of("first", first, setting)
    return upstream, Key.of("second", second, (upstream, "more"))


def test_a_new_version_renames_its_stage_and_those_after_it_but_no_lineage():
    names = [[key.name for key in keys] for keys in (chain(), chain(second=2), chain(first=2))]
    assert names[0][0] == names[1][0] != names[2][0]
    assert len({second for _, second in names}) == 3
    assert chain(2, 3)[1].lineage == chain()[1].name != chain(setting=1)[1].lineage


def test_a_stage_that_is_only_followed_changes_the_revision_alone():
    plain, revised = (Key.of("a", 1, 0, follows=[Key.of("b", version)]) for version in (1, 2))
    assert plain == Key.of("a", 1, 0) and revised.lineage == plain.name != revised.name


def test_only_whole_results_of_the_same_lineage_count_as_finished(tmp_path):
    old, begun, new = (chain(second=version)[1] for version in (2, 3, 4))
    for name in old.name, chain(setting=1)[1].name, f"{new.name}-being-deleted":
        (tmp_path / name).mkdir()
        (tmp_path / name / SUMMARY).touch()
    (tmp_path / begun.name).mkdir()
    assert new.finished_revisions(tmp_path) == [old]
