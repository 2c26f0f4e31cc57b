"""Requests that no API server would send get a clear 4xx, and never a traceback."""

import json
import socket

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from muster_webhook.server import MAX_BODY
from support.manifests import pod, pod_group, queue, reservation

PATHS = ["/mutate/pods", "/validate/pods", "/validate/resources"]
ENVELOPE = b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"%s}'


@pytest.fixture
def no_traceback(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.exc_info] == []


@pytest.mark.usefixtures("no_traceback")
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("body", "words"),
    [
        pytest.param(b"", "truncated", id="empty"),
        pytest.param(b"<html>", "malformed", id="not JSON"),
        pytest.param(b"[]", "Expected `object`", id="a list"),
        pytest.param(ENVELOPE % b"", "`request`", id="no request"),
        pytest.param(ENVELOPE % b',"request":{"operation":"CREATE"}', "`uid`", id="no uid"),
        pytest.param(ENVELOPE % b',"request":{"uid":"\xff"}', "cannot read", id="not UTF-8"),
        pytest.param(b'{"apiVersion":"admission.k8s.io/v1beta1"}', "apiVersion", id="old version"),
        pytest.param(b'{"x":' + b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_malformed_review_gets_a_400_with_the_cause(webhook, path, body, words):
    status, text = webhook.post(path, body)
    assert status == 400 and words in text


@pytest.mark.parametrize(
    ("path", "manifest", "fields", "words"),
    [
        ("/mutate/pods", pod("p"), {"object": None}, "request.object"),
        ("/validate/pods", pod("p"), {"operation": "UPDATE"}, "request.oldObject"),
        ("/validate/resources", queue("q"), {"object": 7}, "request.object"),
        ("/mutate/pods", queue("q"), {}, "takes a Pod"),
        ("/validate/resources", pod("p"), {}, "none of Flavor, Queue, PodGroup, Reservation"),
    ],
)
def test_a_review_of_the_wrong_thing_gets_a_400(webhook, path, manifest, fields, words):
    status, text = webhook.post(path, json.dumps(webhook.envelope(manifest, **fields)).encode())
    assert status == 400 and words in text


def test_the_largest_real_update_fits_and_more_gets_a_413(webhook):
    large = pod("p", annotations={"blob": "x" * 3 * 2**20})
    assert webhook.validate(large, old=large).allowed
    status, text = webhook.post("/mutate/pods", b" " * (MAX_BODY + 1))
    assert (status, text) == (413, "the body is larger than 8 MiB\n")


def test_the_wrong_type_method_or_path_gets_its_status(webhook):
    assert webhook.post("/mutate/pods", b"{}", content_type="text/plain")[0] == 415
    assert webhook.post("/mutate/pods", b"", method="GET")[0] == 405
    assert webhook.post("/mutate", b"{}")[0] == 404


@pytest.mark.usefixtures("no_traceback")
@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: many\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\noops",
    ],
)
def test_broken_http_gets_a_400(webhook, rest):
    head = b"POST /mutate/pods HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", webhook.port), timeout=10) as connection:
        connection.sendall(head + rest)
        assert b" 400 " in connection.recv(100)


def test_a_refusal_is_logged_on_one_line(webhook, caplog):
    caplog.set_level("INFO")
    webhook.mutate(pod("p", nodeName="a\nb"), user="c\nd", name="e\nf")
    [line] = caplog.messages
    assert line.startswith("refused CREATE") and "\n" not in line


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
SOUND = [
    ("/mutate/pods", pod("p", group="g", annotations={"muster.dev/min-member": "2"})),
    ("/validate/pods", pod("p", queue="q", schedulingGates=[{"name": "a"}])),
    ("/validate/resources", queue("q", parent="p", guaranteed={"cpu": 1}, max={"cpu": 2})),
    ("/validate/resources", pod_group("g", roles=[{"name": "a", "resources": {"cpu": 1}}])),
    ("/validate/resources", reservation("r", cpu=1, ttl="1h", startTime="2027-01-04T09:00:00Z")),
]


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@seed(1)
@settings(max_examples=600, deadline=None, database=None)
@given(st.sampled_from(SOUND), st.booleans(), JSON, st.data())
def test_a_review_with_any_field_spoilt_gets_a_verdict_or_a_400(webhook, case, update, junk, data):
    path, manifest = case
    review = json.loads(json.dumps(webhook.envelope(manifest, old=manifest if update else None)))
    places = list(slots(review))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = junk
    status, text = webhook.post(path, json.dumps(review).encode())
    assert status == 400 or "allowed" in json.loads(text)["response"]
