"""Messy tags, nodetag cleaning them up, and a mistake taken back, with the real binaries against moto. Fails if any of it is untrue."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import cast

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "conformance"))

from cluster import CLUSTER, Cluster, Nodegroup, Tags
from standin import Moto

from rig.account import Account
from rig.endpoint import Endpoint
from rig.events import sample
from rig.function import Function, environment

CLUSTER_TAGS = {"Environment": "prod"}
NODEGROUP_TAGS = {"team": "search", "env": "PRD"}
ASG_TAGS = {"cost-center": "1234"}
WANTED = {"Environment": "prod", "Team": "search", "CostCenter": "1234"}
SHOWN = [*WANTED, *ASG_TAGS]
MISTAKE = 'tags: {CostCenter: "9999"}\nremove: [cost-center]\n'
LOG = {"logGroupName": "/aws/lambda/nodetag", "logStreamName": "stream"}


class Untrue(Exception):
    """The demo was about to say something that did not happen."""


def check(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Untrue(otherwise)


def say(text: str) -> None:
    print("\n" + textwrap.fill(text, 100, subsequent_indent="   ", break_on_hyphens=False), flush=True)


def show(text: str) -> None:
    print("\n" + textwrap.indent(text.strip("\n"), "   "), flush=True)


def pairs(tags: Tags) -> str:
    return ", ".join(f"{key}={value}" for key, value in tags.items())


def table(rows: dict[str, Tags]) -> str:
    lines = [["", *SHOWN], *([name, *(tags.get(key, "-") for key in SHOWN)] for name, tags in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class Demo:
    def __init__(self, moto: Moto, function: Function, nodetag: str, folder: Path) -> None:
        self.moto, self.function, self.nodetag, self.folder = moto, function, nodetag, folder
        self.logs = moto.client("logs")
        self.logs.create_log_group(logGroupName=LOG["logGroupName"])
        self.logs.create_log_stream(**LOG)
        self.lines_sent = 0
        self.group = Nodegroup(Cluster(moto, CLUSTER_TAGS), "workers", NODEGROUP_TAGS)
        self.group.launch(2)
        self.first = set(self.group.instance_tags())
        self.group.tag_asg(ASG_TAGS)
        self.group.scale(3)

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        env = environment(cast(Endpoint, self.moto)) | {"HOME": str(self.folder), "XDG_STATE_HOME": str(self.folder)}
        done = subprocess.run(
            [self.nodetag, *shlex.split(command)[1:]], env=env, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        check(done.returncode == 0, f"{command} failed:\n{done.stderr}")
        return done

    def enter(self, command: str) -> str:
        done = self.run(command)
        show(f"$ {command}\n{done.stdout}{done.stderr}")
        return done.stdout

    def deliver(self, event: str) -> None:
        """Does the queue's part, and then Lambda's: what the function printed goes to CloudWatch Logs."""
        check(self.function.deliver(sample(event)) == [], "the function did not finish the event")
        lines = self.function.log.read_text().splitlines()[self.lines_sent :]
        self.lines_sent += len(lines)
        self.logs.put_log_events(**LOG, logEvents=[{"timestamp": int(time.time() * 1000), "message": line} for line in lines])

    def every_tag(self) -> dict[str, Tags]:
        """By the resource's line in the table."""
        rows = {"ASG": self.group.asg_tags()}
        rows |= {f"instance {id} ({'first' if id in self.first else 'later'})": tags for id, tags in self.group.instance_tags().items()}
        return rows | {f"volume   {id}": tags for id, tags in self.group.volume_tags().items()}

    def shown_tags(self) -> dict[str, Tags]:
        return {name: {key: tags[key] for key in SHOWN if key in tags} for name, tags in self.every_tag().items()}

    def show_coverage(self, command: str) -> None:
        writes = self.moto.writes
        self.enter(command)
        totals = json.loads(self.run(f"{command} --output json").stdout)["totals"]
        counted = {(total["key"], total["type"]): (total["tagged"], total["after"]) for total in totals}
        rows = self.shown_tags().items()
        actual = {
            (key, type): (sum(key in tags for name, tags in rows if name.startswith(type)), 3)
            for key in WANTED
            for type in ("instance", "volume")
        }
        check(counted == actual, f"coverage counted {counted}, not {actual}")
        check(all(total["size"] for total in totals), "coverage found no vCPUs or no GiB")
        check(self.moto.writes == writes, "nodetag coverage wrote tags")

    def show_the_gap(self) -> None:
        say(
            f"1. The gap. The EKS cluster '{CLUSTER}' is tagged {pairs(CLUSTER_TAGS)}, and its node group 'workers' "
            f"{pairs(NODEGROUP_TAGS)}. Its Auto Scaling group (ASG) launched two instances, was then tagged {pairs(ASG_TAGS)}, "
            "and launched a third. Finance wants Environment, Team and CostCenter, and no node has them."
        )
        rows = self.shown_tags()
        show(table(rows))
        check(len(rows) == 7, "there should be an ASG, three instances and three volumes")
        for name, tags in rows.items():
            check(tags == (ASG_TAGS if name == "ASG" or "later" in name else {}), f"{name} does not show the gap")

    def show_the_draft(self) -> None:
        say("2. nodetag drafts a policy from those tags, and shows what it would do. Then the policy is stored in SSM.")
        writes = self.moto.writes
        command = "nodetag init " + " ".join(f"--key {key}" for key in WANTED)
        draft = self.run(command).stdout
        show(f"$ {command} | tee policy.yaml\n{draft}")
        (self.folder / "policy.yaml").write_text(draft)
        self.show_coverage("nodetag coverage --policy policy.yaml")
        plan = self.enter("nodetag policy push policy.yaml --yes")
        check(all(key in plan for key in WANTED), "the plan leaves out a tag")
        check(self.moto.writes == writes, "a command wrote tags")

    def show_the_function(self) -> None:
        say("3. The Lambda function gets the node group's CreateNodegroup event, as its queue would deliver it.")
        before = self.shown_tags()
        self.deliver("eks-create-nodegroup")
        self.show_coverage("nodetag coverage")
        show(table(self.shown_tags()))
        expected = {name: tags | WANTED for name, tags in before.items()}
        check(self.shown_tags() == expected, "a tag is missing, or an instance was replaced")
        writes = self.moto.writes
        self.deliver("eks-create-nodegroup")
        check(self.moto.writes == writes, "the repeated event wrote tags")
        show("Everything is tagged, the first instances too, and no node was replaced.\nThe same event again writes nothing.")

    def show_a_mistake(self) -> None:
        say("4. Somebody adds two bad lines to the policy, and the function applies them.")
        good = self.every_tag()
        (self.folder / "bad.yaml").write_text((self.folder / "policy.yaml").read_text() + MISTAKE)
        show(MISTAKE)
        self.run("nodetag policy push bad.yaml --yes")
        self.deliver("ssm-parameter-change")
        show(table(self.shown_tags()))

        say("5. Taking it back. The old policy alone cannot: no tag holds 1234 any more. The log has it.")
        undo = self.enter("nodetag policy rollback --yes").splitlines()[-1].strip()
        self.deliver("ssm-parameter-change")
        check(all(tags["CostCenter"] == "9999" for tags in self.every_tag().values()), "the bad value should be everywhere still")
        self.enter(f"{undo} --yes")
        show(table(self.shown_tags()))
        check(self.every_tag() == good, "the undo did not give back every tag and marker")
        writes = self.moto.writes
        self.deliver("scheduled-rule")
        check(self.moto.writes == writes, "the next sweep wrote tags")
        show("Every tag is as it was, and the next sweep writes nothing.")


def main() -> int:
    tagger, nodetag = os.environ.get("TAGGER", ""), os.environ.get("NODETAG", "")
    if not (os.access(tagger, os.X_OK) and os.access(nodetag, os.X_OK)):
        print("TAGGER and NODETAG must name the two binaries. `make demo` builds them and sets both.", file=sys.stderr)
        return 1
    say("This runs the real nodetag binaries against moto, a local stand-in for AWS. No account is used.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = folder / "function.log"
        moto = stack.enter_context(closing(Moto()))
        # Of an endpoint, the Lambda host needs only the URL.
        function = stack.enter_context(closing(Function([tagger], Account(), cast(Endpoint, moto), log)))
        stack.callback(function.kill)
        try:
            demo = Demo(moto, function, nodetag, folder)
            demo.show_the_gap()
            demo.show_the_draft()
            demo.show_the_function()
            demo.show_a_mistake()
        except Untrue as error:
            print(f"\nThe demo failed: {error}", file=sys.stderr)
            if log.exists():
                print(f"\nThe end of the function's log:\n{log.read_text()[-4000:]}", file=sys.stderr)
            return 1
    say("Next: `nodetag coverage` and `nodetag init` do this for your own account, read-only. See docs/guides/getting-started.md")
    return 0


if __name__ == "__main__":
    # An exit unwinds main, which stops the function's process; the signals' default would not.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
