"""push, rollback, apply and undo over many places: what they ask and say, and what happens when a place goes wrong."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pexpect
import pytest
from test_organization import BAD, BUSY, DEV, EUROPE, EVERYWHERE, GOOD, PROD, org, stored, sweep_all, tags

from rig.account import ACCOUNT, REGION
from rig.function import environment
from rig.organization import ROLE
from rig.services import AwsError
from rig.world import now

__all__ = ["org"]

MORE = [f"2000000000{n:02}" for n in range(37)]
LOOKUP = 'tags: {CostCenter: {table: teams.csv, where: {Team: "{nodegroup}"}}}'


def grow(org):
    """To 40 accounts."""
    for account in MORE:
        org.place(account).nodegroup("web", size=1, template_tags={"CostCenter": "1001"})


def env(world, org):
    world.used_cli = True
    return {**environment(org), "XDG_STATE_HOME": str(world.folder / "state")}


def run_printed(world, org, text, *flags):
    """Runs the last `nodetag` command that the text has on a line of its own."""
    command = shlex.split(re.findall(r"^ +(nodetag .*)$", text, re.MULTILINE)[-1])
    return world.cli(*command[1:], *flags, env=environment(org))


def named_places(text):
    """From lines such as `eu-west-1, us-west-2: 111122223333, 444455556666`."""
    lists = re.findall(r"((?:[a-z]+-[a-z]+-\d(?:, )?)+):((?:\s*\d{12},?)+)", text)
    return {(account, region) for regions, accounts in lists for region in regions.split(", ") for account in re.findall(r"\d+", accounts)}


def saved_report(world):
    return str(max(Path(world.folder, "state/nodetag").glob("*-apply.json")))


def deny(*_):
    raise AwsError("AccessDeniedException", "User is not authorized to perform: ssm:PutParameter", 403)


def interrupted(world, org, action, *arguments):
    """Ctrl-C comes during the tenth call of that action."""
    org.latency = 0.02
    command = [os.environ["NODETAG"], *arguments, *EVERYWHERE, "--yes"]
    process = subprocess.Popen(command, cwd=world.folder, env=env(world, org), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    org.hooks.append(lambda called, _: called == action and org.count()[action] == 10 and process.send_signal(signal.SIGINT))
    _, stderr = process.communicate(timeout=120)
    org.hooks.pop()
    org.latency = 0
    assert process.returncode == 1
    return stderr


@pytest.mark.parametrize(
    ("command", "question"),
    [("policy push", "Store /nodetag/policy in 6 places?"), ("apply --policy", "Apply 15 changes in 3 places?")],
)
@pytest.mark.parametrize("answer", ["y", "n"])
def test_there_is_one_question_and_one_progress_bar(world, org, command, question, answer):
    before, arguments = tags(org), [*command.split(), world.file(GOOD), *EVERYWHERE]
    terminal = pexpect.spawn(os.environ["NODETAG"], arguments, env={**env(world, org), "TERM": "xterm"}, cwd=world.folder, encoding="utf-8")
    terminal.expect_exact(question)
    assert "/6 places" in terminal.before and " groups\r" not in terminal.before and stored(org) == {} and tags(org) == before
    terminal.sendline(answer)
    assert terminal.read().count("[y/N]") == 1 and terminal.wait() == (0 if answer == "y" else 1)
    assert (stored(org) != {} or tags(org) != before) == (answer == "y")


def test_an_interrupted_push_names_the_places_that_are_done(world, org):
    grow(org)
    said = interrupted(world, org, "ssm:PutParameter", "policy", "push", world.file(GOOD))
    assert named_places(said.partition("places are done")[2]) == stored(org).keys() and 10 <= len(stored(org)) < 80
    assert org.push(GOOD, "--yes").returncode == 0 and len(stored(org)) == org.count()["ssm:PutParameter"] == 80


def test_an_interrupted_apply_names_the_places_that_are_done_and_can_be_undone(world, org):
    grow(org)
    before = {place: account.snapshot() for place, account in org.places.items()}
    said = interrupted(world, org, "autoscaling:CreateOrUpdateTags", "apply", "--policy", world.file(BAD))
    places = json.loads(org.cli("plan", "--policy", world.file(BAD), "--output", "json").stdout)["places"]
    finished = {(place["account"], place["region"]) for place in places if place["summary"]["nodegroups"] and not place["changes"]}
    assert named_places(said.partition(" done:")[2]) == finished and 0 < len(finished) < 40
    assert org.cli("undo", saved_report(world), "--yes").returncode == 0
    assert {place: org.places[place].snapshot() for place in before} == before


@pytest.mark.parametrize("command", ["push", "rollback"])
def test_a_parameter_that_changes_during_the_question_is_not_overwritten(world, org, command):
    since = now()
    assert org.push(BAD, "--yes").returncode == 0
    arguments = [world.file(GOOD)] if command == "push" else ["--before", since]
    terminal = pexpect.spawn(os.environ["NODETAG"], ["policy", command, *arguments, *EVERYWHERE], env=env(world, org), cwd=world.folder)
    terminal.expect_exact("[y/N]")
    org.place(DEV).policy("# a colleague's")
    terminal.sendline("y")
    assert re.search(f"{DEV}, {REGION}: somebody changed", terminal.read().decode()) and terminal.wait() == 1
    assert stored(org)[DEV, REGION] == "# a colleague's" and BAD not in stored(org).values()


def test_the_external_id_goes_to_every_role_and_into_the_printed_undo(world, org):
    org.external_id, before, since = "acme", tags(org), now()
    refused = org.push(BAD, "--yes")
    assert refused.returncode == 1 and "--external-id" in refused.stderr and "AWSControlTowerExecution" in refused.stderr
    assert org.push(BAD, "--yes", "--external-id", "acme").returncode == 0
    sweep_all(org)
    rollback = org.cli("policy", "rollback", "--before", since, "--yes", "--external-id", "acme")
    assert run_printed(world, org, rollback.stdout, "--yes").returncode == 0 and tags(org) == before


def test_an_account_with_sts_off_is_reached_from_another_region(world, org):
    org.without_sts.add((DEV, REGION))
    refused = org.push(GOOD, "--yes")
    assert refused.returncode == 1 and f"STS off in {REGION}; set AWS_REGION" in refused.stderr and stored(org) == {}
    elsewhere = {**environment(org), "AWS_REGION": EUROPE}
    assert world.cli("policy", "push", "policy.yaml", "--yes", *EVERYWHERE, env=elsewhere).returncode == 0 and len(stored(org)) == 6


def test_a_delegated_administrator_is_told_to_leave_the_management_account_out(org):
    org.management, org.without_role = DEV, {DEV}
    refused = org.push(GOOD, "--yes")
    assert refused.returncode == 1 and f"--exclude-accounts {DEV}" in refused.stderr and stored(org) == {}
    assert org.push(GOOD, "--yes", "--exclude-accounts", DEV).returncode == 0 and len(stored(org)) == 4


def test_denied_regions_do_not_stop_a_push_to_all(org):
    org.denied_regions.add(EUROPE)
    result = org.push(GOOD, "--yes")
    assert result.returncode == 0 and "skipped 2 places" in result.stderr
    assert stored(org).keys() == {(ACCOUNT, EUROPE), (ACCOUNT, REGION), (PROD, REGION), (DEV, REGION)}


def test_one_group_that_cannot_be_read_stops_a_push_and_an_apply_but_no_rollback(world, org):
    since = now()
    assert org.push(BAD, "--yes").returncode == 0
    org.place(DEV).nodegroup("unreadable")
    org.fail("eks:DescribeNodegroup", "AccessDeniedException", naming="unreadable", status=403)
    for result in (org.push(GOOD, "--yes"), org.cli("apply", "--yes")):
        assert result.returncode == 1 and "nothing was written anywhere" in result.stderr
    assert set(stored(org).values()) == {BAD} and org.writes() == []
    org.place(DEV).history["/nodetag/policy"].insert(0, (GOOD, org.place(DEV).history["/nodetag/policy"][0][1].replace(year=2000)))
    result = org.cli("policy", "rollback", "--before", since, "--yes")
    assert result.returncode == 0 and "not everything could be read" in result.stderr and stored(org)[DEV, REGION] == GOOD


def test_the_same_error_in_many_places_is_said_once_and_names_them_all(org):
    grow(org)
    org.without_role.update(MORE)
    result = org.push(GOOD, "--yes")
    assert result.stderr.count("cannot assume") == 1 and all(account in result.stderr for account in MORE)
    assert len((result.stdout + result.stderr).splitlines()) < 40


def test_errors_are_alike_only_if_they_differ_in_nothing_but_ids(org):
    def refuse(message):
        def store(*_):
            raise AwsError("ValidationException", message)

        return store

    org.place(DEV).store = refuse("the key is disabled")
    for region in org.regions:
        org.place(PROD, region).store = refuse(f"arn:aws:ssm:{region}:{PROD}:parameter/nodetag/policy is locked")
    said = org.push(GOOD, "--yes").stderr
    assert said.count("the key is disabled") == said.count("is locked") == said.count("Likewise") == 1


def test_a_push_names_the_places_whose_own_text_it_replaces(org):
    assert org.push(GOOD, "--yes").stderr == org.push(BAD, "--yes").stderr == ""
    org.place(DEV).policy(BAD + "never_touch: [Owner]")
    for flags in (["--dry-run"], []):
        assert named_places(org.push(GOOD, *flags).stderr) == {(DEV, REGION)}


def test_an_excluded_account_that_does_not_exist_is_warned_of_before_the_question(org):
    assert "--exclude-accounts 777788889998 leaves nothing out" in org.push(GOOD, "--exclude-accounts", "777788889998").stderr


def test_history_has_a_line_for_each_push_with_a_time_for_the_rollback(org):
    org.place(DEV).policy("# its own")
    assert org.push(GOOD, "--yes").returncode == 0
    time.sleep(1)  # History shows whole seconds.
    assert org.push(BAD, "--yes", "--exclude-accounts", DEV).returncode == 0
    rows = [line.split() for line in org.cli("policy", "history").stdout.splitlines()[3:]]
    assert [places for _, places, _ in rows] == ["4", "6", "1"]
    assert org.cli("policy", "rollback", "--before", rows[0][0], "--yes").returncode == 0 and set(stored(org).values()) == {GOOD}


def test_history_warns_of_parameters_that_were_pushed_later_in_any_place(org):
    org.place(DEV).policy(GOOD, "older")
    assert org.push(GOOD, "--yes").returncode == 0
    assert "warning" not in org.cli("policy", "history").stderr

    assert org.push(GOOD, "--yes", "--name", "guard").returncode == 0
    org.place(DEV).policy(BAD, "teams/ml")
    assert "/nodetag/teams/ml, /nodetag/guard" in [line.strip() for line in org.cli("policy", "history").stderr.splitlines()]
    newest = org.cli("policy", "history", "--name", "/nodetag/teams/ml")
    assert newest.returncode == 0 and "warning" not in newest.stderr


def test_history_does_not_need_to_list_the_parameters(world):
    world.policy(GOOD)
    world.policy(GOOD, "guard")
    assert "/nodetag/guard" in world.cli("policy", "history").stderr
    world.aws.fail("ssm:GetParametersByPath", "AccessDeniedException")
    result = world.cli("policy", "history")
    assert (result.returncode, result.stderr) == (0, "") and "user/pipeline" in result.stdout


def test_a_rollback_to_the_future_is_warned_of(org):
    org.place(DEV).policy(BAD)
    assert "--before is in the future" in org.cli("policy", "rollback", "--before", "2999-01-01T00:00:00Z", "--yes").stderr


def test_another_parameter_that_is_invalid_does_not_keep_a_bad_policy_stored(org):
    assert org.push(GOOD, "--yes").returncode == 0
    since = now()
    assert org.push(BAD, "--yes").returncode == 0
    org.place(DEV).policy("tgas: {}", "other")
    result = org.cli("policy", "rollback", "--before", since, "--yes")
    assert result.returncode == 0 and "stays invalid" in result.stderr and set(stored(org).values()) == {GOOD}


def test_the_same_finding_in_many_places_is_shown_once(world, org):
    grow(org)
    text = org.cli("plan", "--policy", world.file("require: [Owner, Project]")).stdout
    assert "! required Owner in 40 groups of 40 places" in text and len(text.splitlines()) < 12


def test_a_comment_leads_with_overwrites_and_collapses_the_groups(world, org):
    grow(org)
    comment = org.push(BAD, "--dry-run", "--output", "markdown").stdout
    visible, _, collapsed = comment.partition("<details>")
    assert visible.index("1001 -> 9999") < visible.index("Team = web") and len(visible.splitlines()) < 40
    assert "prod/web" not in visible and collapsed.count("prod/web") == 40


def test_one_place_without_a_policy_is_counted_as_among_many(world, org):
    result = world.cli("plan", "--accounts", PROD, "--role", ROLE, env=environment(org))
    assert "1 place with no policy" in result.stdout and "no-policy" not in result.stdout


def test_a_policy_and_its_table_are_planned_and_stored_together(world, org):
    table = world.file("Team,CostCenter\nweb,0042\n", "teams.csv")
    result = org.push(LOOKUP, table, "--yes")
    assert result.returncode == 0 and "1001 -> 0042" in result.stdout
    assert {tuple(account.parameters) for account in org.places.values()} == {("/nodetag/teams.csv", "/nodetag/policy")}
    world.file("Team,CostCenter\nweb,0077\n", "teams.csv")
    assert org.push(LOOKUP, table, "--yes").returncode == 0 and org.count()["ssm:PutParameter"] == 6 * 3


def test_a_policy_is_not_stored_where_its_table_could_not_be(world, org):
    org.fail("ssm:PutParameter", "AccessDeniedException", times=1, naming="Team,CostCenter", status=403)
    table = world.file("Team,CostCenter\nweb,0042\n", "teams.csv")
    assert org.push(LOOKUP, table, "--yes").returncode == 1
    assert sorted(len(account.parameters) for account in org.places.values()) == [0, 2, 2, 2, 2, 2]


def test_a_bad_table_is_rolled_back_by_the_command_that_undo_prints(world, org):
    assert org.push(LOOKUP, world.file("Team,CostCenter\nweb,0042\n", "teams.csv"), "--yes").returncode == 0
    sweep_all(org)
    before, since = tags(org), now()
    assert org.push(LOOKUP, world.file("Team,CostCenter\nweb,9999\n", "teams.csv"), "--yes").returncode == 0
    sweep_all(org)
    advice = org.cli("undo", "--since", since, "--yes").stderr
    assert advice.count("--name /nodetag/teams.csv") == 1 and run_printed(world, org, advice, "--yes").returncode == 0
    assert org.cli("undo", "--since", since, "--yes").returncode == 0 and tags(org) == before


def test_a_failed_rollback_is_finished_with_the_time_that_it_prints(org):
    assert org.push(BAD, "--yes").returncode == 0
    org.place(DEV).store = deny
    result = org.cli("policy", "rollback", "--before", "1h", "--yes")
    (fixed,) = re.findall(r"again with --before (\S+Z)\.", result.stderr)
    assert result.returncode == 1 and f"nodetag undo --since {fixed} " in result.stdout
    del org.place(DEV).store
    assert org.cli("policy", "rollback", "--before", fixed, "--yes").returncode == 0
    assert BAD not in stored(org).values() and {len(account.history["/nodetag/policy"]) for account in org.places.values()} == {2}


def test_a_rollback_skips_a_place_without_the_parameter_and_refuses_a_name_that_is_nowhere(org):
    org.place(PROD).policy(BAD)
    assert org.cli("policy", "rollback", "--before", "1h", "--yes").returncode == 0 and stored(org).keys() == {(PROD, REGION)}
    misspelt = org.cli("policy", "rollback", "--before", "1h", "--yes", "--name", "polcy")
    assert misspelt.returncode == 1 and "no parameter /nodetag/polcy" in misspelt.stderr


def test_held_changes_are_made_by_the_apply_that_a_push_prints(world, org):
    assert org.push("protect: [CostCenter]", "--name", "guard", "--yes").returncode == 0
    pushed = org.push(BAD, "--yes")
    sweep_all(org)
    assert "give `apply` the flags that reach that place" in org.cli("plan", "--output", "markdown").stdout
    instances = [org.place(*place).nodegroups[0].instances[0] for place in BUSY]
    assert {instance.tags["CostCenter"] for instance in instances} == {"1001"}
    command = re.findall("nodetag (apply .*)", pushed.stdout)[-1]
    applied = world.cli(*shlex.split(command), "--yes", env=environment(org))
    assert applied.returncode == 0 and applied.stderr == "warning: this makes 12 changes to what `protect` covers: `CostCenter`\n"
    assert {instance.tags["CostCenter"] for instance in instances} == {"9999"}


@pytest.mark.parametrize("command", ["apply", "undo"])
def test_max_changes_counts_all_places_together(world, org, command):
    arguments = ["apply", "--policy", world.file(GOOD), "--yes"]
    if command == "undo":
        assert org.cli(*arguments).returncode == 0
        arguments = ["undo", saved_report(world), "--yes"]
    before = tags(org)
    assert org.cli(*arguments, "--max-changes", "14").returncode == 1 and tags(org) == before
    assert org.cli(*arguments, "--max-changes", "15").returncode == 0 and tags(org) != before


def test_a_report_of_many_places_is_undone_only_where_the_flags_reach(world, org):
    before = tags(org)
    applied = org.cli("apply", "--policy", world.file(BAD), "--yes")
    changed = tags(org)
    bare = world.cli("undo", saved_report(world), "--yes", env=environment(org))
    assert bare.returncode == 1 and named_places(bare.stderr) == set(BUSY) and tags(org) == changed
    narrowed = org.cli("undo", saved_report(world), "--yes", "--exclude-accounts", PROD)
    assert narrowed.returncode == 0 and named_places(narrowed.stderr) == set(BUSY[:2])
    assert tags(org) == {**changed, (DEV, REGION): before[DEV, REGION]}
    assert run_printed(world, org, applied.stdout, "--yes").returncode == 0 and tags(org) == before


def test_a_report_is_undone_though_an_account_that_it_did_not_change_cannot_be_entered(world, org):
    org.place(MORE[0])
    before = tags(org)
    assert org.cli("apply", "--policy", world.file(BAD), "--yes").returncode == 0
    org.without_role.add(MORE[0])
    assert org.cli("undo", saved_report(world), "--yes").returncode == 0 and tags(org) == before


def test_a_report_of_many_places_is_read_as_powershell_saves_it(world, org):
    before = tags(org)
    report = org.cli("apply", "--policy", world.file(BAD), "--yes", "--output", "json").stdout
    (world.folder / "report.json").write_bytes(report.replace("\n", "\r\n").encode("utf-16"))
    assert org.cli("undo", "report.json", "--yes").returncode == 0 and tags(org) == before


def test_a_plan_of_many_places_is_no_report(world, org):
    plan = world.file(org.cli("plan", "--policy", world.file(BAD), "--output", "json").stdout, "plan.json")
    result = org.cli("undo", plan, "--yes")
    assert result.returncode == 1 and "it is a plan" in result.stderr


def test_names_and_tags_stay_text_in_a_folded_plan(world, org):
    org.names[PROD] = "shop\x1b[2J|<b>"
    org.place(PROD).nodegroups[0].instances[0].tags["Team"] = "\x1b[2J\n```\n@everyone"
    plan = ("plan", "--policy", world.file(GOOD))
    comment = org.cli(*plan, "--output", "markdown").stdout
    assert "\x1b" not in org.cli(*plan).stdout + comment and "\n@everyone" not in comment
    assert len(re.findall("^`{3,}diff$", comment, re.MULTILINE)) == len(re.findall("^`{3,}$", comment, re.MULTILINE))
    assert re.search(r"\| `[^`]*shop[^`]*\\\|<b>` \|", comment)
