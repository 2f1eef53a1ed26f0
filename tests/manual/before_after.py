"""The manual's `tags` blocks, which show a rule by the tags before and after a sweep.

                 before      after              finding
    node group   Team=web
    instance     Team=ml     Team=ml            conflict
    volume       none        Team=ml (owned)

A volume belongs to the instance above it. Owners are compared only if the block mentions one.
"""

from __future__ import annotations

import base64
import hashlib
import re
from dataclasses import dataclass

from rig.account import MARKER, Asg, NodeGroup, Resource
from rig.world import World

OWNED, NOT_PROPAGATING = "owned", "not propagating"
TAG = re.compile(r"([^=]+)=(\S*)(?: \((.+)\))?")


@dataclass(frozen=True)
class Tag:
    key: str
    value: str
    note: str | None


@dataclass
class Row:
    resource: str
    before: set[Tag]
    after: set[Tag]
    findings: set[str]


def _tags(cell: str) -> set[Tag]:
    tags = set()
    for text in [] if cell in ("", "none") else cell.split(", "):
        parts = TAG.fullmatch(text)
        assert parts, f"`{text}` is not a tag"
        tags.add(Tag(*parts.groups()))
    return tags


def rows(block: str) -> list[Row]:
    parsed = []
    for line in block.splitlines()[1:]:
        resource, before, after, finding = [*re.split(r" {2,}", line), "", ""][:4]
        parsed.append(Row(resource, _tags(before), _tags(after), {finding} - {""}))
    return parsed


def _fingerprint(key: str, value: str) -> str:
    """By the manual's own formula."""
    return base64.urlsafe_b64encode(hashlib.sha256(f"{key}\0{value}".encode()).digest()).decode()[:5]


def _add_resource(world: World, group: NodeGroup, row: Row) -> Resource | None:
    """Gives nothing for a cluster or node group, which nodetag never writes."""
    tags = {tag.key: tag.value for tag in row.before}
    if owned := sorted(_fingerprint(tag.key, tag.value) for tag in row.before if tag.note == OWNED):
        tags[MARKER] = "1:" + "".join(owned)
    resource: Resource
    match row.resource:
        case "cluster":
            world.clusters[group.cluster] = tags
            return None
        case "node group":
            group.tags = tags
            return None
        case "ASG":
            assert group.asg
            group.tag_asg(tags)
            return group.asg
        case "instance" | "new instance":
            resource = group.launch(new=row.resource == "new instance")[0]
        case "volume":
            resource = group.volumes[-1]
        case other:
            raise AssertionError(f"`{other}` is not a resource")
    resource.tags |= tags
    return resource


def _tags_on(resource: Resource, shows_owners: bool) -> set[Tag]:
    def note(key: str, value: str) -> str | None:
        if isinstance(resource, Asg) and key not in resource.propagating:
            return NOT_PROPAGATING
        return OWNED if shows_owners and _fingerprint(key, value) in resource.tags.get(MARKER, "") else None

    set_by_aws = ("aws:", "eks:", "k8s.io/", "kubernetes.io/")
    return {Tag(key, value, note(key, value)) for key, value in resource.tags.items() if not key.startswith((MARKER, *set_by_aws))}


def real_rows(world: World, block: str) -> list[Row]:
    """The same rows, with what a sweep under the world's policy really leaves."""
    group, shown = world.nodegroup("web", size=0), rows(block)
    resources = [_add_resource(world, group, row) for row in shown]
    world.converge()
    findings = world.replay(all=True, dry_run=True)["findings"]

    def real(row: Row, resource: Resource | None) -> Row:
        if not resource:
            return Row(row.resource, row.before, set(), set())
        codes = {finding["code"] for finding in findings if resource.id in finding["resources"]}
        return Row(row.resource, row.before, _tags_on(resource, shows_owners=f"({OWNED})" in block), codes)

    return list(map(real, shown, resources))
