"""Asks iam-simulate whether policies allow a request."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig.account import ACCOUNT


class Simulator:
    def __init__(self) -> None:
        script = Path(__file__).with_name("simulate.cjs")
        self._node = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def close(self) -> None:
        self._node.communicate()

    def allows(self, *request: Any, **named: Any) -> bool:
        return self.decide(*request, **named) == "Allowed"

    def decide(
        self,
        principal: str,
        action: str,
        resource: str,
        context: Mapping[str, str | Sequence[str]] | None = None,
        policies: Sequence[Any] = (),
        resource_policy: Any = None,
    ) -> str:
        """A request that it cannot judge in full is an error, so that no denial passes by accident."""
        simulation = {
            "request": {
                "principal": principal,
                "action": action,
                "resource": {"resource": resource, "accountId": ACCOUNT},
                "contextVariables": context or {},
            },
            "identityPolicies": [{"name": str(index), "policy": policy} for index, policy in enumerate(policies)],
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
        }
        if resource_policy:
            simulation["resourcePolicy"] = resource_policy
        assert self._node.stdin and self._node.stdout
        print(json.dumps(simulation), file=self._node.stdin, flush=True)
        answer = json.loads(self._node.stdout.readline())
        if answer.get("errors") or answer.get("ignored"):
            raise RuntimeError(f"iam-simulate could not judge {action} on {resource}: {answer}")
        return str(answer["decision"])
