"""Tables in `check`, `push`, `show`, `rollback` and `undo`."""

import io
import zipfile

import pytest

from rig.world import everywhere, now

TEAMS = "Team,Code\nweb,0042\n"
POLICY = "tags: {Code: {table: teams.csv, where: {Team: '{nodegroup}'}}}\nprune: true\n"


def workbook():
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("teams.xlsx", workbook(), "CSV UTF-8"),
        ("teams.csv", workbook(), "workbook"),
        ("teams.csv", "Team,Code\nSüd,1\n".encode("cp1252"), "CSV UTF-8"),
        ("teams.csv", TEAMS.encode("utf-16-le"), "CSV UTF-8"),
        ("teams.csv", (TEAMS * 500).encode(), "8 KB"),
        ("teams.csv", (TEAMS * 50000).encode(), "8 KB"),
        ("teams.csv", b"", "empty"),
        ("teams.csv", b'Team,Code\nweb,"1\n', "never closed"),
        ("teams.csv", b"Team,Code\nweb,{{1}}\n", "braces"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_file_that_is_no_table_is_refused(world, name, content, named):
    (world.folder / name).write_bytes(content)
    for command in (("check", name), ("policy", "push", name, "--yes")):
        result = world.cli(*command)
        assert result.returncode == 1 and named in result.stderr, result
    assert world.parameters == {}


def test_excels_unicode_text_is_stored_as_a_table(world):
    web = world.nodegroup("web")
    (world.folder / "Cost centres.txt").write_bytes(TEAMS.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"))
    assert world.cli("policy", "push", "Cost centres.txt", "--name", "teams.csv", "--yes").returncode == 0
    world.policy(POLICY)
    assert world.converge() == everywhere(web, {"Code": "0042"})


@pytest.mark.parametrize(
    ("name", "text", "flags", "named"),
    [
        ("teams.csv", TEAMS, ["--name", "teams"], ".csv"),
        ("teams (1).csv", TEAMS, [], "--name"),
        ("teams.csv", "", [], "header"),
        ("policy.yaml", "prnue: true", ["--name", "odd.csv"], "prune"),
        ("policy.yaml", POLICY, [], "no table `teams.csv`"),
    ],
)
def test_push_stores_nothing_that_would_be_misread(world, name, text, flags, named):
    result = world.cli("policy", "push", world.file(text, name), *flags, "--yes")
    assert result.returncode == 1 and named in result.stderr and world.parameters == {}


def test_two_missing_tables_can_be_pushed_one_after_the_other(world):
    web = world.nodegroup("web")
    world.policy(POLICY + "defaults: {Owner: {table: owners.csv, where: {Team: '{nodegroup}'}}}")
    first = world.cli("policy", "push", world.file(TEAMS, "teams.csv"), "--yes")
    assert first.returncode == 0 and "owners.csv" in first.stderr
    assert world.cli("policy", "push", world.file("Team,Owner\nweb,me", "owners.csv"), "--yes").returncode == 0
    assert world.converge() == everywhere(web, {"Code": "0042", "Owner": "me"})


def test_push_warns_of_a_row_that_may_have_slipped(world):
    world.policy(TEAMS, "teams.csv")
    world.policy(POLICY)
    result = world.cli("policy", "push", world.file(TEAMS + "Research, Europe,7\n", "teams.csv"), "--dry-run")
    assert result.returncode == 0 and "teams.csv:3" in result.stderr


def test_tables_alone_are_no_policy(world):
    world.nodegroup("web")
    world.policy(TEAMS, "teams.csv")
    assert [finding["code"] for finding in world.replay(cluster="prod")["findings"]] == ["no-policy"]
    assert all("nodetag init" in world.cli(command).stdout for command in ("plan", "coverage"))
    assert world.cli("apply", "--yes").returncode == world.cli("plan", "--policy", world.file(TEAMS, "teams.csv")).returncode == 1


def test_show_gives_a_table_as_stored_and_the_whole_as_a_policy(world):
    world.policy(TEAMS.replace("\n", "\r"), "teams.csv")
    world.policy(POLICY)
    assert world.cli("policy", "show", "--name", "teams.csv").stdout == TEAMS
    whole = world.cli("policy", "show").stdout
    assert "#   web,0042" in whole and world.cli("check", "--strict", world.file(whole)).returncode == 0


def test_a_rollback_does_not_empty_a_table_or_break_the_policy(world):
    before = now()
    world.policy(TEAMS.replace("Code", "Old name"), "teams.csv")
    world.policy(TEAMS, "teams.csv")
    world.policy(POLICY)
    assert len(world.cli("policy", "history", "--name", "teams.csv").stdout.splitlines()) == 5
    for flags, named in ((["--before", before], "did not exist"), ([], "`Code`")):
        result = world.cli("policy", "rollback", "--name", "teams.csv", *flags, "--yes")
        assert result.returncode == 1 and named in result.stderr and world.parameters["/nodetag/teams.csv"] == TEAMS


def test_a_bad_table_is_rolled_back_and_undone(world):
    world.nodegroup("web")
    world.nodegroup("ml", template_tags={"Code": "theirs"})
    world.policy(TEAMS, "teams.csv")
    world.policy(POLICY)
    world.converge()
    before, since = world.snapshot(), now()
    world.policy("Team,Code\n*,9999\n", "teams.csv")
    assert world.converge()
    assert "--name /nodetag/teams.csv" in world.cli("undo", "--since", since, "--dry-run").stderr
    assert world.cli("policy", "rollback", "--name", "teams.csv", "--yes").returncode == 0
    world.converge()
    assert world.cli("undo", "--since", since, "--yes").returncode == 0 and world.since(before) == {}
