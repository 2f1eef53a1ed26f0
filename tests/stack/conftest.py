import json
import os
import subprocess
import time
from contextlib import closing

import pytest
from cloud import Cloud
from cluster import Cluster
from standin import Moto


@pytest.fixture(scope="session")
def moto():
    with closing(Moto()) as moto:
        yield moto


@pytest.fixture(scope="session")
def cluster(moto):
    return Cluster(moto, {"Environment": "prod"})


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """ministack holds the stack and the policy. Node groups are in moto, whose ASGs launch instances, and so is Organizations."""
    home = tmp_path_factory.mktemp("ministack")
    # Otherwise the SAM CLI goes online to look for a newer version of itself.
    (home / ".aws-sam").mkdir()
    (home / ".aws-sam/metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    with closing(Cloud(home)) as cloud:
        yield cloud


@pytest.fixture(autouse=True)
def logs(cloud):
    """pytest shows these for a test that fails."""
    yield
    print(cloud.log.read_text()[-4000:])
    client = cloud.client("logs")
    for group in client.describe_log_groups()["logGroups"]:
        print(*(event["message"] for event in client.filter_log_events(logGroupName=group["logGroupName"])["events"][-20:]), sep="\n")


@pytest.fixture(scope="session")
def code(moto, tmp_path_factory):
    """What the function's zip holds. The templates have no parameter for endpoints, so a wrapper script sets moto's."""
    code = tmp_path_factory.mktemp("code")
    # With its symbols, a debug binary is too large for Lambda.
    subprocess.run(["strip", "-o", code / "tagger", os.environ["TAGGER"]], check=True)
    endpoints = " ".join(f"AWS_ENDPOINT_URL_{service}={moto.url}" for service in ("AUTO_SCALING", "EC2", "EKS", "ORGANIZATIONS"))
    bootstrap = code / "bootstrap"
    bootstrap.write_text(f'#!/bin/sh\nexport AWS_EC2_METADATA_DISABLED=true {endpoints}\nexec "$LAMBDA_TASK_ROOT/tagger"\n')
    bootstrap.chmod(0o755)
    return code
