"""AWS stand-ins on loopback: clients that can reach nothing else, and moto."""

from __future__ import annotations

import io
import json
import logging
import os
import threading
from typing import Any
from urllib.parse import parse_qs, unquote

import botocore.config
import botocore.session
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from rig.account import ACCOUNT, REGION

TAG_WRITES = {"CreateTags", "CreateOrUpdateTags", "DeleteTags"}


def forget_the_users_account() -> None:
    """For the whole process, because moto makes sessions of its own. It must run before moto is imported."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "MOTO_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION=REGION,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        MOTO_ACCOUNT_ID=ACCOUNT,
        MOTO_EC2_LOAD_DEFAULT_AMIS="false",
    )


def in_no_organization() -> Response:
    """moto lacks DescribeEffectivePolicy."""
    error = {"__type": "AWSOrganizationsNotInUseException", "Message": "Your account is not a member of an organization."}
    return Response(json.dumps(error), 400, content_type="application/x-amz-json-1.1")


def with_cpus(reply: Response) -> Response:
    """moto gives an instance no CpuOptions, by which coverage weighs it."""
    m5_large = b"<instanceType>m5.large</instanceType>"
    cpus = b"<cpuOptions><coreCount>1</coreCount><threadsPerCore>2</threadsPerCore></cpuOptions>"
    reply.set_data(reply.get_data().replace(m5_large, m5_large + cpus))
    return reply


def tag_nodegroup(request: Request) -> Response:
    """moto's TagResource and UntagResource know only clusters."""
    from moto.eks.models import eks_backends

    _, cluster, name, _ = unquote(request.path.removeprefix("/tags/")).split("/")
    tags = eks_backends[ACCOUNT][REGION].clusters[cluster].nodegroups[name].tags
    tags.update(json.loads(request.get_data() or "{}").get("tags", {}))
    for key in request.args.getlist("tagKeys"):
        tags.pop(key, None)
    return Response("{}", content_type="application/json")


class StandIn:
    def __init__(self, url: str) -> None:
        forget_the_users_account()
        self.url = url
        self._session = botocore.session.Session()

    def client(self, service: str) -> Any:
        return self._session.create_client(service, endpoint_url=self.url, config=botocore.config.Config(proxies={}))


class Moto(StandIn):
    """Runs in a thread, so it cannot outlive its caller. `writes` counts the calls that change tags."""

    def __init__(self) -> None:
        forget_the_users_account()
        from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        moto = DomainDispatcherApplication(create_backend_app)
        self.writes = 0

        @Request.application
        def counting(request: Request) -> Response:
            body = request.get_data()
            if request.headers.get("X-Amz-Target", "").endswith(".DescribeEffectivePolicy"):
                return in_no_organization()
            if request.path.startswith("/tags/") and ":nodegroup/" in unquote(request.path):
                return tag_nodegroup(request)
            actions = parse_qs(body.decode(errors="replace")).get("Action", [])
            self.writes += len(TAG_WRITES.intersection(actions))
            reply = Response.from_app(moto, {**request.environ, "wsgi.input": io.BytesIO(body)})
            return with_cpus(reply) if "DescribeInstances" in actions else reply

        self._server = make_server("127.0.0.1", 0, counting, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        super().__init__(f"http://127.0.0.1:{self._server.server_port}")

    def close(self) -> None:
        self._server.shutdown()
