"""The made-up company of the guides: ten accounts, with tags as people leave them."""

from __future__ import annotations

from rig.account import ACCOUNT, REGION, Account
from rig.organization import Organization

MEMBERS = {f"2000000000{number:02}": name for number, name in enumerate("shop search data ml mobile billing games tools labs".split(), 1)}


def populate(organization: Organization) -> None:
    organization.regions = [REGION]
    organization.roles = {"nodetag-reader", "nodetag-operator"}
    organization.names = {ACCOUNT: "main", **MEMBERS}
    _populate_main(organization.place(ACCOUNT))
    for number, account in enumerate(MEMBERS):
        _populate_member(organization.place(account), team=("web", "data", "ml")[number % 3])


def _populate_main(account: Account) -> None:
    account.clusters = {"prod": {"env": "PRD"}, "shop": {"Environment": "production"}, "test": {"Environment": "test"}}
    account.cost_tags = {"Team": "Active", "Environment": "Active", "CostCenter": "Inactive"}

    # The launch templates spell one key in three ways.
    web = account.nodegroup("web", 3, "eks-web", tags={"Team": "web"}, template_tags={"DataClass": "public"}, instance_types=["m5.xlarge"])
    account.nodegroup("ml-train", 2, "eks-ml", tags={"team": "ml"}, template_tags={"data-class": "secret"}, instance_types=["m5.4xlarge"])
    account.nodegroup("api", 2, "eks-api", cluster="shop", tags={"Team": "web"}, template_tags={"data_class": "Public"})
    account.nodegroup("ci", 1, "eks-ci", cluster="test", tags={"Team": "data"})

    # Somebody has lent this node to another team.
    web.instances[0].tags["Team"] = "data"


def _populate_member(account: Account, team: str) -> None:
    account.is_member = True
    account.clusters = {"apps": {"env": "PRD"}}
    account.nodegroup("workers", 2, "eks-workers", cluster="apps", tags={"Team": team})
