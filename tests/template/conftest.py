import functools
from contextlib import closing

import pytest
from cloud import Cloud
from deployed import deploy, upload_placeholder
from simulator import Simulator


@pytest.fixture(scope="session")
def cloud(tmp_path_factory):
    with closing(Cloud(tmp_path_factory.mktemp("ministack"))) as cloud:
        upload_placeholder(cloud)
        yield cloud


@pytest.fixture(scope="session", params=["sam", "plain"])
def stack(cloud, request):
    """Called with parameters, it gives the stack that they make."""
    return functools.cache(lambda **parameters: deploy(cloud, request.param, parameters))


@pytest.fixture(scope="session")
def iam():
    with closing(Simulator()) as simulator:
        yield simulator
