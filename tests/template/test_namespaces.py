"""The recipe for namespaces' labels: its script and its workflow's step, with a real kubectl and a stand-in for Kubernetes."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pages
import pytest
import yaml
from cloud import ROOT

from rig.function import environment
from rig.world import World

SCRIPT = ROOT / "infra/kubernetes/namespaces-table.sh"
PAGE = pages.page("docs/guides/kubernetes-labels.md")
POLICIES = [block.text for block in PAGE.blocks("yaml")]
WORKFLOW = yaml.safe_load((ROOT / "infra/github/nodetag-namespaces.yml").read_text())
STEPS = WORKFLOW["jobs"]["push"]["steps"]
NAMESPACES = {"name": "namespaces", "singularName": "namespace", "namespaced": False, "kind": "Namespace", "verbs": ["list"]}
DISCOVERY = {
    "api": {"kind": "APIVersions", "versions": ["v1"]},
    "apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [NAMESPACES]},
}
PAGE_SIZE = 2


class Kubernetes(ThreadingHTTPServer):
    """An API server for each context, below /CONTEXT. It can only list namespaces."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.namespaces = {
            "prod": {"shop": {"team": "web", "cost-center": "0042"}, "default": None, "search": {"team": "data"}, "tools": {"team": ""}},
            "staging": {"kube-system": {"other": "x"}, "default": None, "shop": {"team": "qa", "cost-center": "0042"}},
        }
        # The status for a context and a page of its list.
        self.faults = {}

    def kubeconfig(self):
        url = f"http://127.0.0.1:{self.server_port}"
        return {
            "clusters": [{"name": name, "cluster": {"server": f"{url}/{name}"}} for name in self.namespaces],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in self.namespaces],
            "current-context": "prod",
        }

    def answer(self, context, path, page):
        if path in DISCOVERY:
            return 200, DISCOVERY[path]
        if status := self.faults.get((context, page)) if path == "api/v1/namespaces" else 404:
            return status, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status, "message": "refused"}
        items = [
            {"metadata": {"name": name, **({"labels": labels} if labels else {})}} for name, labels in self.namespaces[context].items()
        ]
        rest = items[page * PAGE_SIZE :]
        more = {"continue": str(page + 1)} if rest[PAGE_SIZE:] else {}
        return 200, {"kind": "NamespaceList", "apiVersion": "v1", "metadata": more, "items": rest[:PAGE_SIZE]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        context, path = re.fullmatch(r"/(.+)/(api|apis|version|api/v1.*)", url.path).groups()
        status, body = self.server.answer(context, path, int(parse_qs(url.query).get("continue", [0])[0]))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def kubernetes():
    with Kubernetes() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bash(kubernetes, tmp_path):
    """Runs bash where kubectl knows only the stand-in."""

    def bash(*arguments, env=None):
        (tmp_path / "kubeconfig").write_text(json.dumps(kubernetes.kubeconfig()))
        env = {"PATH": os.environ["PATH"], **(env or {}), "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
        return subprocess.run(
            ["bash", *arguments], cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )

    return bash


def test_the_manuals_command_prints_the_manuals_table_in_whatever_order_it_reads(bash):
    arguments, table = re.fullmatch(r"\$ bash namespaces-table.sh (.*?)\n(.*)", next(PAGE.blocks("text")).text, re.DOTALL).groups()
    labels, *clusters = arguments.split()
    assert bash(SCRIPT, labels, *clusters).stdout == bash(SCRIPT, labels, *reversed(clusters)).stdout == table


def test_a_context_may_have_another_name_and_a_label_a_prefix(bash, kubernetes):
    context = "arn:aws:eks:us-west-2:111122223333:cluster/blue"
    kubernetes.namespaces[context] = {"shop": {"acme.io/team": "web"}}
    assert bash(SCRIPT, "acme.io/team", f"blue={context}").stdout == "Cluster,Namespace,acme.io/team\nblue,shop,web\n"


def refusal(done):
    assert (done.returncode, done.stdout) == (1, ""), done
    return done.stderr


@pytest.mark.parametrize(("cluster", "page", "status"), [("staging", 0, 401), ("staging", 0, 403), ("prod", 1, 500), ("prod", 1, 410)])
def test_nothing_is_printed_if_any_page_of_any_cluster_fails(bash, kubernetes, cluster, page, status):
    kubernetes.faults[cluster, page] = status
    assert f"could not list the namespaces of {cluster}" in refusal(bash(SCRIPT, "team", "prod", "staging"))


@pytest.mark.parametrize(("namespaces", "message"), [({}, "listed no namespaces in staging"), ({"shop": None}, "no namespace in staging")])
def test_nothing_is_printed_if_a_cluster_gives_no_row(bash, kubernetes, namespaces, message):
    kubernetes.namespaces["staging"] = namespaces
    assert message in refusal(bash(SCRIPT, "team", "prod", "staging"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["team"], "usage:"),
        (["team,", "prod"], "not a list of labels"),
        (["team,cost-centre", "prod"], "no namespace has the label cost-centre"),
        (["team,namespace", "prod"], "two columns named namespace"),
        (["team", "prod", "Prod=staging"], "two clusters are named prod"),
        (["team", "prod", "missing"], "could not list the namespaces of missing"),
        (["team", "arn:aws:eks:us-west-2:111122223333:cluster/prod"], "write CLUSTER=CONTEXT"),
        # kubectl would take an empty context for the current one.
        (["team", "staging="], "write CLUSTER=CONTEXT"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(bash, arguments, message):
    assert message in refusal(bash(SCRIPT, *arguments))


@pytest.fixture
def world(tmp_path):
    with closing(World(tmp_path)) as world:
        yield world


@pytest.fixture
def job(bash, world, tmp_path):
    """Runs the workflow's step as GitHub does, with the real nodetag. The kubeconfig is there already, so `aws` does nothing."""
    (tmp_path / "aws").write_text('#!/bin/sh\n[ "$1 $2" = "eks update-kubeconfig" ]\n')
    (tmp_path / "aws").chmod(0o755)
    shutil.copy(SCRIPT, tmp_path)
    (script,) = [step["run"] for step in STEPS if step.get("name") == "Push the table"]
    path = os.pathsep.join([str(tmp_path), str(Path(os.environ["NODETAG"]).parent), os.environ["PATH"]])
    env = {**{name: str(value) for name, value in WORKFLOW["env"].items()}, **environment(world.aws), "PATH": path}
    return lambda **changed: bash("--noprofile", "--norc", "-eo", "pipefail", "-c", script, env=env | changed)


@pytest.fixture
def shop(world, job):
    """A volume that the manual's first policy has tagged."""
    volumes = [world.claim("shop", "data"), world.claim("shop", "data", cluster="staging"), world.claim("tools", "cache")]
    done = job()
    assert done.returncode == 0, done
    world.policy(POLICIES[0])
    assert world.converge() == {volume.id: {"Team": team} for volume, team in zip(volumes, ["web", "qa", "unassigned"], strict=True)}
    return volumes[0]


def test_a_new_label_reaches_the_volumes_and_an_unchanged_one_stores_nothing(kubernetes, world, job, shop):
    assert job().returncode == 0
    assert world.aws.count()["ssm:PutParameter"] == 1
    kubernetes.namespaces["prod"]["shop"]["team"] = "checkout"
    assert job().returncode == 0
    assert world.converge() == {shop.id: {"Team": "checkout"}}


def test_the_job_stores_nothing_after_a_failure_or_past_a_limit(kubernetes, world, job, shop):
    kubernetes.namespaces["prod"]["shop"]["team"] = "checkout"
    kubernetes.namespaces["staging"]["shop"]["team"] = "checkout"
    assert job(MAX_CHANGES="1").returncode == 1
    kubernetes.faults["staging", 1] = 500
    assert job().returncode == 1
    kubernetes.faults.clear()
    kubernetes.namespaces["prod"] |= {f"{n:063}": {"team": "x" * 63} for n in range(64)}
    assert job().returncode == 1
    assert world.aws.count()["ssm:PutParameter"] == 1


@pytest.mark.parametrize(("fallback", "prune", "team"), [(True, False, "unassigned"), (False, False, "web"), (False, True, None)])
def test_the_volumes_of_a_deleted_namespace(kubernetes, world, job, shop, fallback, prune, team):
    policy = POLICIES[0] if fallback else POLICIES[0].replace("    - unassigned\n", "")
    world.policy(policy + ("prune: true\n" if prune else ""))
    del kubernetes.namespaces["prod"]["shop"]
    assert job().returncode == 0
    world.converge()
    assert shop.tags.get("Team") == team
    assert world.findings("stale") == ({"Team"} if team == "web" else set())


def test_no_expression_is_pasted_into_a_script():
    assert [step["run"] for step in STEPS if "${{" in step.get("run", "")] == []
