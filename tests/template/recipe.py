"""Runs the shell blocks of docs/guides/stackset.md in bash, with the real AWS CLI and nodetag, on a stand-in organization."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from cloud import ROOT
from pages import page
from stack_sets import Place, StackSets, Values

from rig import organization
from rig.deployment import Deployments
from rig.function import environment
from rig.world import World

BLOCKS = list(page("docs/guides/stackset.md").blocks("sh"))
SECTIONS = {heading: [block.text for block in blocks] for heading, blocks in groupby(BLOCKS, key=lambda block: block.heading)}
SETTINGS = SECTIONS["Your settings"].pop(0)
BASELINE = "/nodetag/organization"
# Both note a failure, as `set -e` overlooks one before `&&` or in a loop's condition. nodetag's question is answered with yes.
COMMANDS = """
aws() { env AWS_ENDPOINT_URL="$STACK_SETS" AWS_ENDPOINT_URL_CLOUDFORMATION="$STACK_SETS" "$AWS" "$@" || failed aws "$@"; }
nodetag() {
  case "$*" in *--dry-run*) ;; "policy push"* | undo* | apply*) set -- "$@" --yes ;; esac
  "$NODETAG" "$@" || failed nodetag "$@"
}
failed() { echo "$*" >> failed.txt; return 1; }
sleep() { :; }
"""


def release(folder: Path) -> None:
    """The files that `make dist-templates` copies, under the names that it gives them."""
    for source, name in re.findall(r"\tcp (infra/stackset/\S+) dist/(\S+)", (ROOT / "infra/infra.mk").read_text()):
        shutil.copy(ROOT / source, folder / name)
    shutil.copy(os.environ["PLAIN_TEMPLATE"], folder / "nodetag-template.yaml")
    (folder / "nodetag-lambda-x86_64.zip").write_text("never run")


class Recipe:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = SETTINGS.replace("r-a1b2", organization.ROOT)
        self.world = World(folder)
        self.org = organization.Organization()
        self.org.roles = set()
        self.deployments = Deployments(self.world.function)
        self.aws = StackSets(self.org, self._follow_the_stack_sets)
        release(folder)

    def close(self) -> None:
        for server in (self.aws, self.deployments, self.org, self.world):
            server.close()

    def stacks(self) -> dict[Place, Values]:
        return self.aws.sets["nodetag"].stacks() if "nodetag" in self.aws.sets else {}

    def _follow_the_stack_sets(self) -> None:
        self.org.roles = {each.parameters["RoleName"] for each in self.aws.sets.values() if "RoleName" in each.parameters and each.stacks()}
        self.deployments.stacks.clear()
        for place, parameters in self.stacks().items():
            self.deployments.deploy(*place, "StackSet-nodetag-0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0", **parameters)
            self.org.place(*place).parameters.pop(BASELINE, None)
            if parameters["OrganizationPolicy"]:
                self.org.place(*place).store(BASELINE, parameters["OrganizationPolicy"])

    def run(self, block: str) -> str:
        """Gives what it printed, and raises if any of its commands failed."""
        env = {
            **environment(self.org),
            **self.deployments.env,
            "HOME": str(self.folder),
            "AWS": str(Path(sys.executable).with_name("aws")),
            "NODETAG": os.environ["NODETAG"],
            "STACK_SETS": self.aws.url,
        }
        failed = self.folder / "failed.txt"
        failed.write_text("")
        bash = ["bash", "--noprofile", "--norc", "-euo", "pipefail", "-c", COMMANDS + self.settings + block]
        done = subprocess.run(bash, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
        misuses = self.aws.misuses + self.org.misuses + self.deployments.misuses
        if done.returncode or failed.read_text() or misuses:
            raise RuntimeError(f"failed: {failed.read_text()}\n{misuses}\n{done.stdout}\n{done.stderr}")
        return done.stdout
