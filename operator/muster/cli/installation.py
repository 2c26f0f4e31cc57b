"""How Muster is installed, as far as the caller may see: its settings are the operator's flags."""

from dataclasses import dataclass, field

import msgspec

from muster.api import names
from muster.api.crds import QueueSpec
from muster.api.duration import parse_duration
from muster.api.objects import Object, View
from muster.cli.listing import get_if_visible, list_if_allowed
from muster.engine.model.settings import Settings
from muster.kube.client import ApiError, Client, api_path

DEFAULT_NAMESPACE = "muster-system"
OPERATOR = "muster-operator"


class _Container(View, frozen=True):
    image: str = ""
    args: tuple[str, ...] = ()


class _PodSpec(View, frozen=True):
    containers: tuple[_Container, ...] = ()


class _Template(View, frozen=True):
    spec: _PodSpec = _PodSpec()


class _DeploymentSpec(View, frozen=True):
    replicas: int = 1
    template: _Template = _Template()


class _DeploymentStatus(View, frozen=True):
    ready_replicas: int = 0


class Deployment(Object, frozen=True):
    spec: _DeploymentSpec = _DeploymentSpec()
    status: _DeploymentStatus = _DeploymentStatus()

    def flag(self, name: str) -> list[str]:
        """The values given for `--name`; an empty one for a switch."""
        containers = self.spec.template.spec.containers
        parts = (arg.partition("=") for container in containers for arg in container.args)
        return [value for flag, _, value in parts if flag == f"--{name}"]


@dataclass(frozen=True)
class Installation:
    """The chart's defaults, unless `known`."""

    known: bool = False
    namespace: str = DEFAULT_NAMESPACE
    settings: Settings = field(default_factory=lambda: Settings(isolate_faults=True))
    dialects: frozenset[str] = frozenset(
        {"yunikorn", "volcano", "coscheduling", "koordinator", "kueue", "native"}
    )


async def require_muster(client: Client) -> None:
    """Discovery is open to every account, so this works for a tenant too."""
    try:
        await client.request("GET", f"/apis/{names.API_VERSION}")
    except ApiError as error:
        server = client.credentials.server
        if error.status == 404:
            message = f"Muster is not installed in {server}: it does not serve {names.API_VERSION}"
            raise ApiError(404, message) from error
        if error.status == 401:
            raise ApiError(401, f"{server} does not accept these credentials") from error
        raise


async def read_installation(client: Client) -> Installation:
    only = {"labelSelector": "app.kubernetes.io/name=muster,app.kubernetes.io/component=operator"}
    usual = api_path("apps/v1", "deployments", DEFAULT_NAMESPACE, OPERATOR)
    operator = await get_if_visible(client, usual, Deployment)
    if operator is None:
        found = await list_if_allowed(client, api_path("apps/v1", "deployments"), Deployment, only)
        operator = next(iter((found or {}).values()), None)
    return installation_of(operator) if operator else Installation()


async def home_of(client: Client, given: str | None) -> str:
    """Muster's own namespace. One that is given is checked, since a typo would do nothing."""
    await require_muster(client)
    if not given:
        return (await read_installation(client)).namespace
    try:
        await client.get(api_path("apps/v1", "deployments", given, OPERATOR))
    except ApiError as error:
        if error.status == 404:
            raise ApiError(404, f"Muster is not installed in namespace {given}") from error
        if error.status != 403:
            raise
    return given


def installation_of(operator: Deployment) -> Installation:
    namespace, flag = operator.metadata.namespace, operator.flag
    try:
        settings = Settings(
            queue_defaults=msgspec.json.decode(["{}", *flag("queue-defaults")][-1], type=QueueSpec),
            manage_all_namespaces=bool(flag("manage-all-namespaces")),
            excluded_namespaces=frozenset({"kube-system", namespace, *flag("excluded-namespace")}),
            namespace=namespace,
            observe=bool(flag("observe")),
            nominate=not flag("no-nominate"),
            bind_timeout=parse_duration(["2m", *flag("bind-timeout")][-1]),
            replacement_timeout=parse_duration(["1m", *flag("replacement-timeout")][-1]),
            isolate_faults=True,
        )
    except ValueError:  # the operator would not start with these either
        return Installation(namespace=namespace)
    return Installation(True, namespace, settings, frozenset(flag("dialect")))
