"""What `aws s3 cp` and `aws cloudformation deploy` call, beside the stacks that `doctor` sees."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rig.deployment import Deployment, Deployments
from rig.endpoint import Handler

Json = dict[str, Any]


@dataclass
class Stack(Deployment):
    """It does not exist until it is deployed."""

    status: str | None = None
    minutes_since_sweep: int = 1
    on_create: Callable[[], None] = field(kw_only=True)
    invoking: threading.Lock = field(default_factory=threading.Lock)  # the function takes one invocation at a time
    _change_set: dict[str, str] = field(default_factory=dict)

    def deploy(self, **parameters: str) -> None:
        is_new = not self.status
        self.parameters |= parameters
        self.status = "CREATE_COMPLETE" if is_new else "UPDATE_COMPLETE"
        with self.invoking:
            self.function.kill()
            self.function.env["NODETAG_POLICY_PATH"] = self.parameters["PolicyPath"]
            self.function.env["NODETAG_DRY_RUN"] = self.parameters["ReportOnly"]
            self.function.env["NODETAG_ALLOWED_KEYS"] = self.parameters["AllowedTagKeys"]
        if is_new:
            self.on_create()

    def lambda_Invoke(self, request: Json) -> Json:
        with self.invoking:
            return super().lambda_Invoke(request)

    def cloudformation_GetTemplateSummary(self, request: Json) -> Json:
        return {"Parameters": [{"ParameterKey": key} for key in self.parameters]}

    def cloudformation_CreateChangeSet(self, request: Json) -> Json:
        self._change_set = {each["ParameterKey"]: each["ParameterValue"] for each in request["Parameters"] if "ParameterValue" in each}
        return {"Id": "change-1"}

    def cloudformation_DescribeChangeSet(self, request: Json) -> Json:
        return {"Status": "CREATE_COMPLETE"}

    def cloudformation_ExecuteChangeSet(self, request: Json) -> Json:
        self.deploy(**self._change_set)
        return {}


class Stacks(Deployments):
    def respond(self, http: Handler, body: bytes) -> tuple[int, dict[str, str], bytes]:
        is_for_s3 = http.command == "PUT"
        return (200, {}, b"") if is_for_s3 else super().respond(http, body)
