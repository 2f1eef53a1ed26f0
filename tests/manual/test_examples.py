"""The manual's examples do what the pages say."""

import re
from contextlib import closing

import pytest
import yaml
from before_after import real_rows, rows
from pages import MANUAL, page
from sandbox import Sandbox
from transcript import Reader, pattern

README, GETTING_STARTED = page("README.md"), page("docs/guides/getting-started.md")
POLICIES = {f"{page}:{block.line}": block.text for page in MANUAL for block in page.blocks("yaml")}
BEFORE_AND_AFTER = {f"{page}:{block.line}": (page, block) for page in MANUAL for block in page.blocks("tags")}


@pytest.mark.parametrize("page", [page for page in MANUAL if any(page.blocks("console"))], ids=str)
def test_each_command_prints_what_the_page_shows(tmp_path, page):
    with closing(Sandbox(tmp_path)) as sandbox:
        reader = Reader(sandbox)
        if page.name not in (README.name, GETTING_STARTED.name):
            reader.follow(GETTING_STARTED)
        differences = reader.follow(page)
    if differences:
        pytest.fail("\n\n".join(["These commands printed something else:", *differences]), pytrace=False)
    assert sandbox.organization.misuses == sandbox.stacks.misuses == []


@pytest.mark.parametrize(("page", "block"), BEFORE_AND_AFTER.values(), ids=BEFORE_AND_AFTER)
def test_the_tags_end_as_shown(world, page, block):
    policies_above = [policy.text for policy in page.blocks("yaml") if policy.line < block.line]
    world.policy(policies_above[-1])
    for table in page.blocks("csv"):
        world.policy(table.text, table.file_name)
    assert real_rows(world, block.text) == rows(block.text)


@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
def test_each_policy_passes_a_strict_check(world, policy):
    checked = world.cli("check", "--strict", world.file(policy))
    assert checked.returncode == 0, checked.stderr
    assert yaml.safe_load(policy).keys() - {"version", "name", "match", "except", "targets"}, "it does nothing"


def test_the_examples_are_found():
    """pytest skips a test that has no parameters."""
    assert len(POLICIES) >= 10 and BEFORE_AND_AFTER and any(GETTING_STARTED.blocks("console"))


@pytest.mark.parametrize(
    ("shown", "printed", "matches"),
    [
        ("a\n…\nd", "a\nb\nc\nd", True),
        ("a\n…\nd", "a\nd", False),
        ("a … d", "a b\nc d", False),
        ("Applied 5 changes.", "Applied 6 changes.", False),
        ("a", "a\nwarning", False),
        ("at 2027-03-04T10:15:00Z", "at 2030-01-01T00:00:00.5Z", True),
        ("ok   0.5 s", "ok  12.0 s", True),
    ],
)
def test_only_what_is_marked_as_left_out_may_differ(shown, printed, matches):
    assert bool(re.fullmatch(pattern(shown), printed + "\n")) == matches
