"""The options that choose a cluster, and a client whose failures end in one line."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from muster.cli.terminal import fail

if TYPE_CHECKING:
    from muster.kube.client import Client

T = TypeVar("T")

Kubeconfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The kubeconfig to use; else $KUBECONFIG or ~/.kube/config."),
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The context to use; else the current one.")
]


def with_client(
    kubeconfig: str | None, context: str | None, work: Callable[["Client"], Awaitable[T]]
) -> T:
    """Run `work` against the chosen cluster."""
    # These take longer to import than --help may take in all.
    import asyncio

    from muster.kube.client import ApiError, Client
    from muster.kube.credentials import Credentials, CredentialsError

    async def run() -> T:
        try:
            client = Client(Credentials(kubeconfig, context))
        except CredentialsError:
            raise
        except Exception as error:  # a malformed file can make the loader raise anything
            raise CredentialsError(f"cannot load Kubernetes credentials: {error}") from error
        async with client:
            return await work(client)

    try:
        return asyncio.run(run())
    except (ApiError, CredentialsError) as error:
        fail(str(error))
