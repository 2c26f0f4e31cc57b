"""The one switch that pauses every queue: an annotation on Muster's own namespace."""

from muster.api import names
from muster.api.objects import Object
from muster.cli.control.changes import Change, carry_out
from muster.cli.control.target import RefusedError
from muster.cli.installation import home_of
from muster.cli.listing import get, path_of
from muster.cli.terminal import fail, say
from muster.kube.client import Client


async def set_paused(client: Client, given: str | None, paused: bool, dry_run: bool) -> None:
    home = await home_of(client, given)
    own = (await get(client, path_of("namespace", "", home), Object)).metadata
    if not paused and names.PAUSED_ANNOTATION not in own.annotations:
        say("Muster is not paused. A Queue's own spec.paused is another switch.")
        return
    marks = {names.PAUSED_ANNOTATION: "true" if paused else None}
    change = Change("namespace", own, {"metadata": {"annotations": marks}})
    try:
        await carry_out(client, [change], dry_run)
    except RefusedError as error:
        fail(str(error))
    if dry_run:
        say("This was a dry run: nothing was changed.")
    elif paused:
        say("Every queue is paused. Running work goes on. End it with: muster resume --all")
    else:
        say("The pause is over. Held work, and Queues with spec.paused, stay as they are.")
