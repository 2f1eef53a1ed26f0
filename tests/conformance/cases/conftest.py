import pytest

from rig.deployment import Deployment, DeploymentEndpoint
from rig.function import environment


@pytest.fixture
def stack(world):
    """A healthy deployment of the world's function. `stack.cli` runs a command that can see it."""
    stack = Deployment(world.function)
    stack.aws = DeploymentEndpoint(world, stack)
    stack.cli = lambda *arguments: world.cli(*arguments, env={**environment(world.aws), **stack.aws.env})
    yield stack
    stack.aws.close()
    assert stack.aws.misuses == []
