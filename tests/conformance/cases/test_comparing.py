"""`coverage --by` and `--compare` in each form, and the page. UPDATE_GOLDEN=1 rewrites the golden files."""

import codecs
import csv
import io
import json
import re
from pathlib import Path

import pytest
import test_finance
import test_places_output
from test_output import assert_golden
from test_places_output import DEV, EUROPE, EVERYWHERE, PROD, Page

from rig.account import ACCOUNT, REGION

# From before coverage had `time` and `values`.
SAVED = Path(__file__).parent / "saved"
NOVEMBER = "2026-11-01T08:00:00Z"
BY_TEAM = ("coverage", "--by", "Team")
FIGURES = ("resources", "size", "tagged", "tagged_size")
groups, org = test_finance.groups, test_places_output.org


def save(world, document, **changed):
    return world.file(json.dumps({**document, "time": NOVEMBER, **changed}), "november.json")


def of_instances(rows):
    return [row for row in rows if row["type"] == "instance"]


def table(text):
    return of_instances(csv.DictReader(io.StringIO(text)))


def words_of(html):
    """A line for each heading, sentence and row of the page, without the time when it was made."""
    body = re.sub(r"\s+", " ", html.partition("<body>")[2])
    body = re.sub(r"</(th|td|dt)>", " | ", re.sub(r"</(h1|h2|p|dd|tr|li)>", "\n", re.sub("</(b|span)>", " ", body)))
    lines = [" ".join(line.split()).strip("| ") for line in Page(body).text.splitlines()]
    return re.sub(r"(Measured \| |nodetag on )\d+ \w+ \d+(, [\d:]+ UTC)?", r"\1TODAY", "".join(f"{line}\n" for line in lines if line))


@pytest.fixture
def november(world):
    """Since then a team was renamed, another was tagged, and a cluster was deleted."""
    world.policy("inherit: [Team, CostCenter]\nrequire: [Team, CostCenter]")
    tags = {"Team": "web", "CostCenter": "1001"}
    web = world.nodegroup("web", size=40, tags=tags, template_tags=tags, template_volume_tags=tags)
    gpu = world.nodegroup("gpu", size=6, tags={"Team": "ml"}, instance_types=["m5.4xlarge"])
    old = world.nodegroup("etl", cluster="legacy", size=8, template_tags={"Team": "data"})
    world.claim("shop", "db", size=5000)
    name = save(world, world.cli_json(*BY_TEAM))
    for node in web.instances:
        node.tags["Team"] = "shop"
    for node in gpu.instances[:5]:
        node.tags["Team"] = "ml"
    del web.instances[0].tags["CostCenter"]
    for node in old.instances:
        world.vanish(node)
    return name


@pytest.mark.parametrize("form", ["text", "markdown", "csv", "html"])
@pytest.mark.parametrize("flags", ["by", "compare", "by-compare"])
def test_each_form(world, november, flags, form):
    arguments = [*(("--by", "Team") if "by" in flags else ()), *(("--compare", november) if "compare" in flags else ())]
    result = world.cli("coverage", *arguments, "--output", form)
    assert (result.returncode, result.stderr) == (0, "")
    assert_golden(f"coverage-{flags}-{form}", words_of(result.stdout) if form == "html" else result.stdout)


def test_a_key_of_by_is_counted_and_judged_like_any_other(world, groups):
    document = world.cli_json("coverage", "--key", "Env", "--by", "Team", "--by", "Team")
    assert document["keys"] == ["Env", "Team"] and {row["key"] for row in document["values"]} == {"Team"}
    assert [row["value"] for row in of_instances(document["values"])] == [None, "web", "platform"]
    assert "before" not in json.dumps(document) and "values" not in world.cli_json("coverage")
    world.converge()
    assert [world.cli("coverage", *by, "--fail-under", "100").returncode for by in ((), ("--by", "Env"))] == [0, 2]


def test_values_are_as_the_bill_would_have_them(world):
    world.policy("require: {Team: [web]}")
    nodes = world.nodegroup("web", size=5).instances
    for node, value in zip(nodes, ["web", "web ", "TBD", "", "no value"], strict=True):
        node.tags["Team"] = value
    document = world.cli_json(*BY_TEAM)
    assert {row["value"] for row in of_instances(document["values"])} == {"web", "web ", "TBD", None, "no value"}
    assert of_instances(document["totals"])[0]["tagged"] == 1 and '"web "' in world.cli(*BY_TEAM).stdout
    for form in ("text", "markdown", "html"):
        shown = world.cli(*BY_TEAM, "--output", form).stdout
        assert shown.count("(not allowed)") == 3 and re.search(r"TBD\S* \(not allowed\)", shown)


def test_a_key_that_nothing_has_is_warned_of(world, groups):
    assert "nothing has a value for `team`; check its capitals" in world.cli("coverage", "--by", "team").stderr


def test_the_gate_names_each_key_that_is_under_it(world, groups):
    told = world.cli(*BY_TEAM, "--key", "Env", "--fail-under", "50").stderr
    assert "Env is on 0 of 22 vCPU" in told and "Team is on 6 of 22 vCPU" in told


def test_after_has_a_rename_and_a_held_change(world):
    world.policy("spellings: {Team: {keys: [squad], values: {web: [www]}}}\nprotect: [Env]\ntags: {Env: new}")
    world.nodegroup("web", size=1, template_tags={"squad": "www", "Env": "old"})
    rows = of_instances(world.cli_json(*BY_TEAM, "--by", "Env")["values"])
    assert {(row["key"], row["value"]) for row in rows if row["after"]} == {("Team", "web"), ("Env", "new")}


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_many_values_fold_but_not_one_that_was_large_or_will_be(world, form):
    world.policy("inherit: [Team]")
    for n, node in enumerate(world.nodegroup("web", size=300).instances):
        node.tags["Team"] = f"team-{n}"
    (large,) = world.nodegroup("big", size=1, instance_types=["m5.4xlarge"], tags={"Team": "future"}).instances
    world.nodegroup("small", size=1)
    large.tags["Team"] = "past"
    earlier = save(world, world.cli_json(*BY_TEAM))
    large.tags["Team"] = "present"
    shown = world.cli(*BY_TEAM, "--compare", earlier, "--output", form).stdout
    others = int(re.search(r"(\d+) other values", shown)[1])
    assert all(value in shown for value in ("past", "present", "future", "no value"))
    assert others > 250 and others + shown.count("team-") == 300


def test_the_page_names_the_largest_clusters_and_text_the_worst(world):
    world.policy("require: [Team]")
    for n in range(30):
        world.nodegroup("web", cluster=f"c{n:02}", size=1)
    world.nodegroup("web", cluster="zenith", size=20, template_tags={"Team": "a"}, template_volume_tags={"Team": "a"})
    page = words_of(world.cli("coverage", "--output", "html").stdout)
    assert "by GiB\nzenith 40 vCPUs, 400 GiB | 100%" in page and "21 other clusters 42 vCPUs, 420 GiB | 0%" in page
    text = world.cli("coverage").stdout
    assert "zenith" not in text and re.search(r"11 other clusters +\S+ +66%", text)


@pytest.mark.parametrize("name", ["coverage-1.json", "coverage-1-places.json"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")], ids=["plain", "bom", "utf-16"]
)
def test_the_first_format_is_read_also_as_powershell_saves_it(world, groups, name, mark, encoding):
    (world.folder / name).write_bytes(mark + (SAVED / name).read_text().replace("\n", "\r\n").encode(encoding))
    result = world.cli(*BY_TEAM, "--compare", name, "--output", "json")
    document = json.loads(result.stdout)
    assert of_instances(document["totals"])[0]["before"] == {"resources": 4, "size": 22, "tagged": 3, "tagged_size": 6}
    assert all(row["before"] == {figure: row[figure] for figure in FIGURES} for row in document["rows"])
    assert {row["before"] for row in document["values"]} == {None}
    assert result.stderr == "warning: The earlier report does not list the values of Team, so their change is not known.\n"


def test_what_the_earlier_report_lacks_is_unknown_and_not_zero(world, groups):
    command = (*BY_TEAM, "--key", "Env", "--compare", str(SAVED / "coverage-1.json"))
    assert_golden("coverage-undated", world.cli(*command).stdout)
    assert {row["before_size"] for row in table(world.cli(*command, "--output", "csv").stdout)} == {""}
    page = words_of(world.cli(*command, "--output", "html").stdout)
    assert "does not count Env" in page and "Env | 0% no earlier figure" in page and "without a date" in page and "Change" not in page


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "it is empty"),
        ('{"version": 1, "keys": ["Te', "cut short"),
        ('{"version": 2, "totals": 7}', "upgrade nodetag"),
        ("key,value\nTeam,web\n", "--output json"),
        ('{"version": 1, "keys": [], "totals": [], "time": "\\u001b[2J"}', "not coverage"),
        ('{"version": 1, "keys": [], "totals": [{"size": 18446744073709551615}]}', "not coverage"),
        ('{"version": 1, "places": ' + '[{"places": ' * 10_000 + "[]" + "}]" * 10_000 + "}", "not coverage"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_coverage_is_refused_before_any_call(world, text, told):
    result = world.cli("coverage", "--compare", world.file(text, "last.json"))
    assert result.returncode == 1 and "last.json" in result.stderr and told in result.stderr and "\x1b" not in result.stderr
    assert world.aws.calls == []


def test_another_selection_or_an_incomplete_report_is_warned_of(world, groups):
    earlier = save(world, world.cli_json("coverage", "--cluster", "prod"))
    assert world.cli("coverage", "--cluster", "prod", "--compare", earlier).stderr == ""
    assert "another choice of clusters" in world.cli("coverage", "--compare", earlier).stderr
    assert {row["before"] for row in world.cli_json("coverage", "--compare", earlier)["rows"]} == {None}
    assert "Only cluster prod." in world.cli("coverage", "--cluster", "prod", "--output", "html").stdout
    world.aws.fail("eks:DescribeNodegroup", "AccessDeniedException", times=1, naming='"big"', status=403)
    earlier = save(world, json.loads(world.cli("coverage", "--output", "json").stdout))
    assert "earlier report was incomplete" in world.cli("coverage", "--compare", earlier).stderr


def test_when_everything_has_gone(world, groups):
    earlier = save(world, world.cli_json(*BY_TEAM))
    for node in [*groups[0].instances, *groups[1].instances]:
        world.vanish(node)
    (total,) = of_instances(world.cli_json(*BY_TEAM, "--compare", earlier, "--fail-under", "100")["totals"])
    assert (total["size"], total["before"]["size"]) == (0, 22)
    assert all("o nodes" in world.cli(*BY_TEAM, "--compare", earlier, "--output", form).stdout for form in ("text", "markdown", "html"))


def everywhere(org, *arguments):
    return org.cli(*BY_TEAM, *EVERYWHERE, *arguments)


def test_many_places_add_up_and_each_has_its_own_past(world, org):
    earlier = save(world, json.loads(everywhere(org, "--output", "json").stdout))
    for node in org.place(PROD, EUROPE).nodegroups[0].instances:
        node.tags["Team"] = "web"
    org.regions.append("ap-south-1")
    org.place("999900001111")
    result = everywhere(org, "--compare", earlier, "--output", "json")
    document = json.loads(result.stdout)
    assert result.stderr == "", "a new region and a new account, with nothing in them"
    assert [(row["value"], row["size"], row["before"]["size"]) for row in of_instances(document["values"])] == [
        ("web", 8, 2),
        (None, 8, 14),
    ]
    rows = table(everywhere(org, "--compare", earlier, "--output", "csv").stdout)
    assert [row["size"] for row in rows] == sorted((row["size"] for row in rows), reverse=True)
    tagged = {(row["account"], row["region"]): (row["size"], row["before_size"]) for row in rows if row["value"] == "web"}
    assert tagged == {(PROD, EUROPE): ("6", "0"), (DEV, REGION): ("2", "2"), (PROD, REGION): ("0", "0"), (ACCOUNT, REGION): ("0", "0")}
    assert_golden("places-coverage-compare", everywhere(org, "--compare", earlier).stdout)


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "html"])
def test_other_accounts_and_regions_are_named(world, org, form):
    earlier = save(world, json.loads(everywhere(org, "--exclude-accounts", DEV, "--output", "json").stdout))
    org.regions.remove(EUROPE)
    result = everywhere(org, "--compare", earlier, "--output", form)
    told = f"Counted only then: {PROD} shop-prod in {EUROPE}. Counted only now: {DEV} shop-dev."
    assert result.returncode == 0 and told in result.stderr and (told in result.stdout) == (form in ("markdown", "html"))


def test_one_account_against_another(world, groups):
    result = world.cli("coverage", "--compare", save(world, world.cli_json("coverage"), account=PROD))
    assert result.returncode == 0 and f"Counted only then: {PROD}. Counted only now: {ACCOUNT}." in result.stderr


def test_the_page_has_no_word_from_the_manual_whatever_goes_wrong(world, org):
    earlier = save(world, json.loads(everywhere(org, "--output", "json").stdout))
    org.place(DEV).parameters.clear()
    org.place(DEV).claim("shop", "lost", cluster=None)
    org.denied_regions, org.without_role = {EUROPE}, {PROD}
    page = everywhere(org, "--compare", earlier, "--output", "html").stdout
    assert not re.search(r"(?i)place|\bkind|marker|finding|inherit|unmatched|pending|unattributed|managed|`|--by", page)
    assert_golden("places-coverage-html", words_of(page))


def test_a_page_of_nothing_but_failures_claims_nothing(org):
    org.without_role.add(PROD)
    result = org.cli(*BY_TEAM, "--accounts", PROD, "--output", "html")
    assert result.returncode == 1 and "Nothing could be counted" in result.stdout and "None yet" not in result.stdout


def test_an_earlier_reports_text_stays_text(world, groups):
    document = world.cli_json(*BY_TEAM)
    hostile = "=<script>\x9b|`x"
    document["values"][0]["value"] = hostile
    command = (*BY_TEAM, "--compare", save(world, document, account=hostile))
    text, markdown, page = (world.cli(*command, "--output", form) for form in ("text", "markdown", "html"))
    assert all("script" in result.stdout and "\x9b" not in result.stdout + result.stderr for result in (text, markdown, page))
    assert "<script>" not in page.stdout and "<script>" not in re.sub("``.*?``", "", markdown.stdout)
