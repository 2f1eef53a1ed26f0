"""ministack on loopback: a stand-in that deploys CloudFormation templates and runs Lambda binaries."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from standin import StandIn

from rig.account import ACCOUNT, REGION
from rig.endpoint import Endpoint
from rig.function import environment

ROOT = Path(__file__).resolve().parents[2]
STACK = "nodetag"
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
# Where the manual says to put a release's zip.
CODE_KEY = f"nodetag/{VERSION}/nodetag-lambda-x86_64.zip"

T = TypeVar("T")


def eventually(attempt: Callable[[], T], what: str, seconds: float = 90) -> T:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return result


class Cloud(StandIn):
    def __init__(self, home: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{self._port}")
        self.log = home / "ministack.log"
        self.env = {**environment(cast(Endpoint, self)), "HOME": str(home), "TMPDIR": str(home), "SAM_CLI_TELEMETRY": "0"}
        settings = {
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self._port),
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "MINISTACK_REGION": REGION,
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            # Keeps it away from the user's Docker, whose containers it would tidy.
            "DOCKER_HOST": f"unix://{home}/no-docker.sock",
        }
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [os.environ["MINISTACK"]],
                env=self.env | settings,
                cwd=home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            eventually(self._listening, "ministack to start")
        except BaseException:
            self.close()
            raise

    def _listening(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"ministack stopped:\n{self.log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def close(self) -> None:
        """Ends its process group, which holds the functions too."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def run(self, *command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> str:
        """Runs a deployment tool that can reach only this stand-in."""
        done = subprocess.run(command, cwd=cwd, env=self.env | (env or {}), capture_output=True, text=True, timeout=600)
        if done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
        return done.stdout

    def outputs(self) -> dict[str, str]:
        (stack,) = self.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def resources(self, kind: str) -> dict[str, str]:
        """The physical ids of the stack's resources of one type, by logical id."""
        listed = self.client("cloudformation").list_stack_resources(StackName=STACK)["StackResourceSummaries"]
        return {resource["LogicalResourceId"]: resource["PhysicalResourceId"] for resource in listed if resource["ResourceType"] == kind}

    def rules(self) -> list[Any]:
        """The stack's rules, each with its `Targets`."""
        events = self.client("events")
        return [
            events.describe_rule(Name=name) | {"Targets": events.list_targets_by_rule(Rule=name)["Targets"]}
            for name in self.resources("AWS::Events::Rule").values()
        ]

    def matching(self, rules: list[Any], event: object) -> list[Any]:
        events = self.client("events")
        return [rule for rule in rules if events.test_event_pattern(EventPattern=rule["EventPattern"], Event=json.dumps(event))["Result"]]
