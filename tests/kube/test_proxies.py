"""The choice of a proxy follows Go's httpproxy, which kubectl uses. Nothing is contacted."""

import pytest

from muster.kube.proxies import choose_proxy

PROXY, OTHER = "http://proxy.example:3128", "http://other.example"
SERVER = "https://api.corp.example:6443"


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        (SERVER, "", False),
        (SERVER, "*", True),
        (SERVER, "other.example, CORP.example", True),
        (SERVER, "api.corp.example", True),
        (SERVER, ".corp.example", True),
        (SERVER, "*.corp.example", True),
        (SERVER, ".api.corp.example", False),
        (SERVER, "orp.example", False),
        (SERVER, "corp.example:6443", True),
        (SERVER, "corp.example:443", False),
        (SERVER, ",:6443,10.0.0.0/8,not/a/range", False),
        ("https://api.corp.example", "corp.example:443", True),
        ("https://192.0.2.1:443", "192.0.2.0/24", True),
        ("https://192.0.2.1:443", "192.0.2.77/24", True),
        ("https://192.0.2.1:443", "192.0.2.128/25,2001:db8::/32", False),
        ("https://192.0.2.1:443", "192.0.2.1", True),
        ("https://192.0.2.1:443", "192.0.2.1:6443", False),
        ("https://[2001:db8::1]:443", "2001:db8::/32", True),
        ("https://[2001:db8::1]:443", "2001:db8:0::1", True),
        ("https://[2001:db8::1]:443", "[2001:db8::1]:443", True),
        ("https://[2001:db8::1]:443", "[2001:db8::1]:1", False),
        ("https://localhost:6443", "", True),
        ("https://127.8.0.1:6443", "", True),
        ("https://[::1]:6443", "", True),
    ],
)
def test_no_proxy(server: str, no_proxy: str, is_direct: bool) -> None:
    chosen = choose_proxy(server, "", {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy})
    assert chosen == (None if is_direct else PROXY)


@pytest.mark.parametrize(
    ("environment", "chosen"),
    [
        ({}, None),
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": OTHER}, PROXY),
        ({"HTTPS_PROXY": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": "socks5://proxy.example", "no_proxy": "corp.example"}, None),
    ],
)
def test_which_variable_counts(environment: dict[str, str], chosen: str | None) -> None:
    assert choose_proxy(SERVER, "", environment) == chosen


def test_the_kubeconfig_wins_over_the_environment() -> None:
    environment = {"HTTPS_PROXY": OTHER, "NO_PROXY": "*"}
    assert choose_proxy("https://127.0.0.1", PROXY, environment) == PROXY


@pytest.mark.parametrize("proxy", ["socks5://me:secret@host", "http://me:secret@host:x", "http://"])
def test_an_unusable_proxy_is_named_without_its_password(proxy: str) -> None:
    with pytest.raises(ValueError, match=r"HTTPS_PROXY .* api.corp.example in NO_PROXY") as error:
        choose_proxy(SERVER, "", {"HTTPS_PROXY": proxy})
    assert "secret" not in str(error.value)
    with pytest.raises(ValueError, match="proxy-url"):
        choose_proxy(SERVER, proxy, {})
