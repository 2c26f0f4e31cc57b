"""The gangs and roles of JobSets and LeaderWorkerSets, and what their authors are told."""

import copy
import json

import pytest

from muster.api import names
from support.leaders import J, L, jobset_pod, lws_pod, recipe, template_of
from support.manifests import RACK

GROUP, ROLE, SPEC = names.POD_GROUP_LABEL, names.ROLE_LABEL, names.GROUP_SPEC_ANNOTATION
GANG = {names.GANG_ANNOTATION: "true"}
UNSTATED = json.dumps({"roles": [{"name": "leader"}, {"name": "worker", "minMember": 2}]})


def admitted(webhook, pod, **labels):
    pod["metadata"]["labels"] |= labels
    answer = webhook.mutate(pod)
    assert answer.allowed and not answer.warnings, answer
    assert webhook.mutate(answer.object).patch == []
    return answer.object["metadata"]["labels"] | answer.object["metadata"]["annotations"]


def told(webhook, whole):
    kind = {"kind": whole["kind"], "group": whole["apiVersion"].split("/")[0]}
    answer = webhook.review("/validate/workloads", whole, kind=kind)
    assert answer.allowed
    return answer.warnings


def test_a_group_is_one_gang_and_one_application(webhook):
    lws = recipe("LeaderWorkerSet")
    leader, worker, other = (
        admitted(webhook, lws_pod(lws, *at)) for at in ((0, 0), (0, 1), (1, 0))
    )
    revised = admitted(webhook, lws_pod(lws, 0, 0), **{f"{L}template-revision-hash": "2"})
    assert (leader[ROLE], worker[ROLE]) == ("leader", "worker")
    assert leader[GROUP] == worker[GROUP] not in (other[GROUP], revised[GROUP])
    assert leader[names.APPLICATION_LABEL] == worker[names.APPLICATION_LABEL]
    assert json.loads(leader[SPEC])["topology"] == {"required": RACK}


def test_a_replicated_job_is_one_gang_with_a_role_for_each_job(webhook):
    jobset = recipe("JobSet")
    one, two = (admitted(webhook, jobset_pod(jobset, *at)) for at in ((0, 0), (1, 2)))
    restarted = admitted(webhook, jobset_pod(jobset, 0, 0), **{f"{J}restart-attempt": "1"})
    assert one[GROUP] == two[GROUP] != restarted[GROUP]
    assert one[SPEC] == two[SPEC]
    roles = [(r["name"], r["minMember"], r["topology"]) for r in json.loads(one[SPEC])["roles"]]
    assert roles == [(one[ROLE], 3, {"required": RACK}), (two[ROLE], 3, {"required": RACK})]


def test_more_jobs_than_roles_are_each_a_gang(webhook):
    jobset = recipe("JobSet")
    jobset["spec"]["replicatedJobs"][0]["replicas"] = names.MAX_ROLES + 1
    one, two = (admitted(webhook, jobset_pod(jobset, job, 0)) for job in (0, 1))
    assert one[GROUP] != two[GROUP]
    assert [role["name"] for role in json.loads(two[SPEC])["roles"]] == [two[ROLE]]
    assert "each Job is a gang by itself" in told(webhook, jobset)[0]


@pytest.mark.parametrize(("kind", "make"), [("JobSet", jobset_pod), ("LeaderWorkerSet", lws_pod)])
def test_a_broken_spec_is_refused_as_it_was_written(webhook, kind, make):
    whole = recipe(kind, marks=GANG | {SPEC: UNSTATED.replace("minMember", "minMembers")})
    assert "roles[1]: 'minMembers' is not a field" in webhook.mutate(make(whole, 0, 0)).message
    assert "its pods will be refused" in told(webhook, whole)[0]


@pytest.mark.parametrize(
    ("kind", "marks", "words"),
    [
        ("JobSet", None, None),
        ("JobSet", {}, None),
        ("JobSet", GANG, "never starts"),
        ("JobSet", GANG | {names.MIN_MEMBER_ANNOTATION: "1"}, None),
        ("JobSet", GANG | {SPEC: UNSTATED}, "never starts"),
        ("JobSet", {"kueue.x-k8s.io/podset-required-topology": RACK}, "never starts"),
        ("LeaderWorkerSet", None, None),
        ("LeaderWorkerSet", GANG, "all leaders become one gang"),
        ("LeaderWorkerSet", GANG | {SPEC: UNSTATED}, "never starts"),
    ],
)
def test_warnings_on_apply(webhook, kind, marks, words):
    assert [words in text for text in told(webhook, recipe(kind, marks=marks))] == [True] * bool(
        words
    )


def test_only_workers_that_come_late_are_warned_of(webhook):
    jobset = recipe("JobSet", marks=GANG)
    jobset["metadata"]["annotations"][f"alpha.{J}node-selector"] = "true"
    lws = recipe("LeaderWorkerSet", marks={names.MIN_MEMBER_ANNOTATION: "3"})
    template_of(lws)["metadata"]["labels"] = {GROUP: "g"}
    del lws["metadata"]["annotations"]
    assert "with LeaderReady" in told(webhook, lws)[0]
    lws["spec"]["startupPolicy"] = "LeaderCreated"
    assert told(webhook, jobset) == told(webhook, lws) == []


def test_a_recipe_that_does_not_match_its_set_is_warned_of(webhook):
    lws = recipe("LeaderWorkerSet")
    group = lws["spec"]["leaderWorkerTemplate"]
    group |= {"size": 4, "leaderTemplate": copy.deepcopy(template_of(lws)) | {"metadata": {}}}
    size, templates = told(webhook, lws)
    assert "add up to 3 pods" in size and "both templates" in templates


def test_the_recipe_needs_leaders_with_names(webhook):
    lws, unmarked = recipe("LeaderWorkerSet"), recipe("LeaderWorkerSet", marks={})
    lws["spec"]["groupIdentity"] = "Ordinal"
    unmarked["spec"]["groupIdentity"] = "Hash"
    assert told(webhook, lws) == told(webhook, unmarked) == []
    lws["spec"]["groupIdentity"] = "Hash"
    [warning] = told(webhook, lws)
    assert "use Ordinal" in warning
