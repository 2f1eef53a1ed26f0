"""The reference has all that the product has, and the manual names nothing that it lacks."""

import os
import re
import subprocess

import pytest
from pages import MANUAL, ROOT, page

from rig.template import TEMPLATE

COMMANDS = page("docs/reference/commands.md")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def flags_by_command(*command):
    help = subprocess.run([os.environ["NODETAG"], *command, "--help"], capture_output=True, text=True, check=True).stdout
    listed = help.partition("Commands:\n")[2].partition("\n\n")[0]
    if subcommands := [name for name in re.findall(r"^  (\w+)", listed, re.MULTILINE) if name != "help"]:
        return {name: flags for subcommand in subcommands for name, flags in flags_by_command(*command, subcommand).items()}
    return {" ".join(command): set(re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", help, re.MULTILINE))}


FLAGS = flags_by_command()


def in_first_column(text):
    cells = re.findall(r"^\| ([^|]+) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`([^`]+)`", cell)}


@pytest.mark.parametrize("command", FLAGS)
def test_each_flag_is_under_its_command_or_among_the_shared_ones(command):
    (heading,) = [heading for heading in COMMANDS.headings() if f"`{command}`" in heading]
    introduction = COMMANDS.text.partition("\n## ")[0]
    sections = [introduction, *map(COMMANDS.section, ["Shared flags", "Many places", heading])]
    assert "--help" in FLAGS[command]
    assert FLAGS[command] - set(FLAG.findall("\n".join(sections))) == set()


@pytest.mark.parametrize("page", MANUAL, ids=str)
def test_each_command_on_a_page_has_the_flags_that_it_is_given(page):
    uses = re.findall(rf"\bnodetag ({'|'.join(FLAGS)})\b([^`\n#|&;]*)", page.text)
    assert [(command, flag) for command, rest in uses for flag in FLAG.findall(rest) if flag not in FLAGS[command]] == []


def test_the_findings_are_those_of_the_code():
    source = (ROOT / "crates/core/src/plan/findings/code.rs").read_text()
    findings = page("docs/reference/findings.md").text.partition("## Gaps")[0]
    variants = re.findall(r"^    ([A-Z][A-Za-z]+),$", source, re.MULTILINE)
    assert in_first_column(findings) == {re.sub(r"\B([A-Z])", r"-\1", variant).lower() for variant in variants}


def test_the_parameters_and_outputs_are_those_of_the_template():
    stack = page("docs/reference/stack.md").text
    assert in_first_column(stack) == {*TEMPLATE["Parameters"], "CodeBucketPrefix", "OrganizationPolicy"}
    assert [output for output in TEMPLATE["Outputs"] if f"`{output}`" not in stack] == []
