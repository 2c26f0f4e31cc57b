"""Which proxy leads to the API server, by kubectl's rules. Python's own know no CIDR ranges."""

import contextlib
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}


def choose_proxy(server: str, proxy_url: str, environment: Mapping[str, str]) -> str | None:
    """A kubeconfig's `proxy_url` wins, even over NO_PROXY. Raise ValueError for an unusable one."""
    if proxy_url:
        return _checked(proxy_url, "the kubeconfig's proxy-url")

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    target = urlsplit(server)
    variable = f"{target.scheme.upper()}_PROXY"
    if target.scheme not in _PORTS or not (proxy := setting(variable)):
        return None
    host, port = target.hostname or "", target.port or _PORTS[target.scheme]
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return None
    if any(_exempts(rule.strip(), host, port) for rule in setting("NO_PROXY").lower().split(",")):
        return None
    try:
        return _checked(proxy if "://" in proxy else f"http://{proxy}", variable)
    except ValueError as error:
        raise ValueError(f"{error}; or list {host} in NO_PROXY") from error


def _checked(proxy: str, source: str) -> str:
    with contextlib.suppress(ValueError):
        url = urlsplit(proxy)
        if url.scheme in _PORTS and url.hostname and url.port != 0:
            return proxy
    # Not quoted, since it may hold a password.
    raise ValueError(f"{source} must be an http:// or https:// address")


def _exempts(rule: str, host: str, port: int) -> bool:
    address = _address(host)
    if rule == "*":
        return True
    if "/" in rule:
        with contextlib.suppress(ValueError):
            return address is not None and address in ip_network(rule, strict=False)
        return False
    name, only_port = rule, ""
    if ":" in rule and not _address(rule):
        name, _, only_port = rule.rpartition(":")
    if not name or only_port not in ("", str(port)):
        return False
    if address:
        return address == _address(name.strip("[]"))
    if name.startswith((".", "*.")):  # its subdomains alone
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ip_address(text)
    return None
