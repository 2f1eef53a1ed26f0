"""Stands between the command line and the stand-ins, which send no events. It follows each call with its event."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import parse_qs, unquote

from cloud import Cloud
from cluster import Nodegroup
from standin import Moto
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from rig.events import sample

IN_MOTO = {"autoscaling", "ec2", "eks", "organizations"}

Event = dict[str, Any]


class Relay:
    """The function's calls do not pass through it, so they cause no events, as the rules would have it."""

    def __init__(self, cloud: Cloud, moto: Moto, group: Nodegroup, publish: Callable[[Event], None]) -> None:
        self._cloud, self._moto, self._group, self._publish = cloud, moto, group, publish
        self._server = make_server("127.0.0.1", 0, Request.application(self._relay), threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.env = cloud.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}"}

    def close(self) -> None:
        self._server.shutdown()

    def _relay(self, request: Request) -> Response:
        service = re.findall(r"/([a-z0-9-]+)/aws4_request", request.headers["Authorization"])[0]
        address = (self._moto if service in IN_MOTO else self._cloud).url.removeprefix("http://")
        with closing(HTTPConnection(address, timeout=60)) as connection:
            headers = {**request.headers, "Host": address}
            connection.request(request.method, request.environ["RAW_URI"], request.get_data(), headers)
            reply = connection.getresponse()
            relayed = Response(
                reply.read(), reply.status, [header for header in reply.getheaders() if header[0].lower() != "transfer-encoding"]
            )
        if reply.status == 200 and (event := self._event(service, request)):
            self._publish(event)
        return relayed

    def _event(self, service: str, request: Request) -> Event | None:
        body = request.get_data().decode(errors="replace")
        if request.headers.get("X-Amz-Target", "").endswith((".PutParameter", ".DeleteParameter")):
            event = sample("ssm-parameter-change")
            event["detail"]["name"] = json.loads(body)["Name"]
        elif service == "eks" and request.path.startswith("/tags/"):
            event = sample("eks-tag-resource" if request.method == "POST" else "eks-untag-resource")
            event["detail"]["requestParameters"]["resourceArn"] = unquote(request.path.removeprefix("/tags/"))
        elif service == "autoscaling" and parse_qs(body).get("Action") == ["DeleteTags"]:
            event = sample("asg-delete-tags")
            for tag in event["detail"]["requestParameters"]["tags"]:
                tag["resourceId"] = self._group.asg
        else:
            return None
        return event
