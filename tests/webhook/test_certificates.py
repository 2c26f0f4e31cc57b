"""Issuing and rotating, checked by real TLS handshakes."""

import base64
import contextlib
import ssl
from datetime import UTC, datetime, timedelta

import pytest

from muster_webhook.certificates import (
    LIFETIME,
    RENEW_BEFORE,
    RETIRE_DELAY,
    TRUST_DELAY,
    Keyring,
    advance,
)
from muster_webhook.tls import ServingContext

HOST = "muster-webhook.muster-system.svc"
AT_ONCE = timedelta()


def now():
    return datetime.now(UTC)


def issued(ago=AT_ONCE):
    return advance(Keyring(), HOST, now() - ago, AT_ONCE)


def step(keyring, published_for=AT_ONCE, host=HOST):
    """One step, by way of the Secret as in a cluster."""
    return advance(Keyring.from_secret_data(keyring.to_secret_data()), host, now(), published_for)


def trusts(bundle, pair, host=HOST, server=None):
    server = server or ServingContext()
    server.serve(pair)
    context = ssl.create_default_context(cadata=bundle.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=host)
    for side in (client, server.context.wrap_bio(up, down, server_side=True)):
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    try:
        client.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return True


def test_a_new_certificate_is_trusted_for_the_service_alone():
    keyring = issued()
    assert trusts(keyring.bundle, keyring.serving)
    assert not trusts(keyring.bundle, keyring.serving, host="other.muster-system.svc")
    assert not trusts(issued().bundle, keyring.serving)


def test_the_secret_holds_no_key_but_the_serving_one():
    files = {name: base64.b64decode(text) for name, text in issued().to_secret_data().items()}
    assert files.keys() == {"ca.crt", "tls.crt", "tls.key"}
    assert b"".join(files.values()).count(b"BEGIN PRIVATE KEY") == 1


def test_a_sound_keyring_is_adopted_as_it_is():
    keyring = issued(LIFETIME - RENEW_BEFORE - timedelta(days=1))
    assert step(keyring) == step(keyring, RETIRE_DELAY) == keyring


def test_a_rotation_keeps_a_replica_that_is_one_step_behind_trusted():
    old = issued(LIFETIME - RENEW_BEFORE)
    staged = step(old)
    assert staged.serving == old.serving and staged.staged
    assert step(staged, TRUST_DELAY / 2) == staged

    promoted = step(staged, TRUST_DELAY)
    assert (promoted.serving, promoted.staged) == (staged.staged, None)
    assert step(promoted, RETIRE_DELAY / 2) == promoted

    retired = step(promoted, RETIRE_DELAY)
    for before, after in ((old, staged), (staged, promoted), (promoted, retired)):
        assert trusts(before.bundle, after.serving) and trusts(after.bundle, before.serving)
    assert not trusts(retired.bundle, old.serving)


def test_one_context_serves_the_next_certificate_without_a_restart():
    server, first, second = ServingContext(), issued(), issued()
    assert trusts(first.bundle, first.serving, server=server)
    assert trusts(second.bundle, second.serving, server=server)


def test_an_expired_certificate_is_replaced_at_once():
    expired = issued(LIFETIME + timedelta(days=1))
    assert not trusts(expired.bundle, expired.serving)
    mended = step(expired)
    assert trusts(mended.bundle, mended.serving)


def test_a_renamed_service_gets_a_new_certificate():
    mended = step(issued(), host="renamed.other.svc")
    assert trusts(mended.bundle, mended.serving, host="renamed.other.svc")


@pytest.mark.parametrize("name", ["ca.crt", "tls.crt", "tls.key"])
@pytest.mark.parametrize("damage", ["empty", "junk", "foreign"])
def test_a_damaged_secret_is_mended(name, damage):
    content = {"empty": "", "junk": "anVuaw==", "foreign": issued().to_secret_data()[name]}[damage]
    damaged = Keyring.from_secret_data(issued().to_secret_data() | {name: content})
    mended = advance(damaged, HOST, now(), AT_ONCE)
    assert trusts(mended.bundle, mended.serving)
