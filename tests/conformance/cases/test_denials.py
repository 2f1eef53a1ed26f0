"""Denials that go by a resource or a value, and new values that no instance has accepted."""

import pytest

from rig.events import launched, sweep
from rig.services import AwsError

BY_THE_ORGANIZATION = "with an explicit deny in a service control policy"


def deny_tags(world, reason):
    def hook(action, request):
        if action == "ec2:CreateTags" and (message := reason(request)):
            raise AwsError("UnauthorizedOperation", message, 403)

    world.aws.hooks.append(hook)


def on_asg(group, key):
    return group.asg.tags.get(key), key in group.asg.propagating


@pytest.mark.parametrize("by", [BY_THE_ORGANIZATION, "because no identity-based policy allows it"])
def test_a_new_node_is_tagged_among_many_that_stay_denied(world, by):
    world.policy("targets: [instances]\ntags: {Team: web}")
    web = world.nodegroup("web", size=40)
    denied = {instance.id for instance in web.instances}

    def reason(request):
        named = denied & set(request["ResourceId"])
        return named and f"not authorized on arn:aws:ec2:us-west-2:1:instance/{min(named)} {by}"

    deny_tags(world, reason)
    (new,) = web.launch()
    world.function.deliver(launched(web, new), receives=1)
    assert new.tags["Team"] == "web"


def test_a_denied_value_holds_back_neither_other_keys_nor_other_values(world):
    world.policy("targets: [instances]\ntags: {Team: web, Life: '{lifecycle}'}")
    deny_tags(world, lambda request: any(tag["Value"] == "spot" for tag in request["Tag"]) and BY_THE_ORGANIZATION)
    # Which node is written first varies.
    for number in range(6):
        group = world.nodegroup(f"g{number}", size=1)
        group.launch(1, spot=True)
        world.function.deliver(launched(group), receives=1)
        tags = [(instance.tags.get("Team"), instance.tags.get("Life")) for instance in group.instances]
        assert tags == [("web", "on-demand"), ("web", None)]


def test_a_denied_value_replaces_no_good_one_though_an_instance_holds_it_or_there_is_none(world):
    world.policy("tags: {Env: good}")
    web, empty = world.nodegroup("web", size=3), world.nodegroup("empty", size=0)
    world.converge()
    web.instances[0].tags["Env"] = "bad"
    world.guarded_keys.add(("ec2:CreateTags", "Env"))
    world.policy("tags: {Env: bad}")
    world.function.deliver(sweep(), receives=1)
    assert on_asg(web, "Env") == on_asg(empty, "Env") == ("good", True)


def test_a_good_value_stays_until_a_node_is_there_to_try_the_new_one(world):
    world.policy("tags: {Env: good}")
    web = world.nodegroup("web", size=1)
    world.converge()
    web.instances[0].visible = False
    world.policy("tags: {Env: new}")
    world.function.deliver(sweep())
    assert on_asg(web, "Env") == ("good", True)
    web.instances[0].visible = True
    world.converge()
    assert on_asg(web, "Env") == ("new", True)


def test_a_volume_that_ec2_does_not_let_anybody_tag_costs_only_itself(world):
    world.policy("tags: {Team: web}")
    web = world.nodegroup("web", size=3)
    world.aws.fail("ec2:CreateTags", "OperationNotPermitted", naming=web.volumes[0].id)
    assert len(world.function.deliver(launched(web), receives=1)) == 1
    assert all(resource.tags.get("Team") == "web" for resource in [*web.instances, *web.volumes[1:]])
    assert on_asg(web, "Team") == ("web", True)


def test_an_asg_that_is_being_deleted_is_gone_when_the_organization_denies_the_write(world):
    world.policy("tags: {Team: web}")
    web = world.nodegroup("web", size=0)

    def deny(action, request):
        if action == "autoscaling:CreateOrUpdateTags":
            web.asg.deleting = True
            raise AwsError("AccessDenied", BY_THE_ORGANIZATION, 403)

    world.aws.hooks.append(deny)
    assert not world.function.deliver(sweep())
    assert world.metric("Failed") == 0


def test_an_empty_group_waits_for_a_trial_that_was_throttled(world):
    world.policy("tags: {Team: bad}")
    world.refused_pairs.add(("Team", "bad"))
    world.nodegroup("full", size=1)
    empty = world.nodegroup("empty", size=0)
    world.aws.fail("ec2:CreateTags", "RequestLimitExceeded", times=5, status=503)
    assert not world.function.deliver(sweep())
    assert on_asg(empty, "Team") == ("bad", False)
