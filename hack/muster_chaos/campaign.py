"""One run: rounds of faults under load, a check after each, and a drain at the end."""

import asyncio
import time
import uuid
from contextlib import AsyncExitStack

from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster_chaos.api import Api, ChaosError, until
from muster_chaos.checker import Checker
from muster_chaos.faults import Faults
from muster_chaos.layout import DEADLINE, Layout
from muster_chaos.observer import Observer
from muster_chaos.outsiders import Outsiders
from muster_chaos.owner import Owner
from muster_chaos.state import State
from muster_chaos.tenant import Tenant
from muster_chaos.workload import GANG_TIMEOUT, Workload
from muster_sandbox.directory import Directory

_ROUND = 5
# A half-bound gang is repaired by its timeout, so that much of a lapse is by design.
_PATIENCE = GANG_TIMEOUT + 15


async def run(directory: Directory, seed: int, count: int) -> bool:
    """Print what happens, and return whether every rule held."""
    async with AsyncExitStack() as stack:
        api = Api(client := await stack.enter_async_context(_client(directory)))
        layout = Layout(api, f"chaos-{uuid.uuid4().hex[:4]}")
        await layout.create()
        checker = Checker(State(frozenset(layout.teams), {layout.owner: DEADLINE}))
        observer = Observer(client, checker)
        workload = Workload(api, checker, layout.teams, seed)
        outsiders = Outsiders(api, layout.outside, seed)
        as_tenant = await stack.enter_async_context(_client(directory, layout.tenant))
        tenant = Tenant(as_tenant, layout, checker.state, seed)
        owner = Owner(api, layout, checker.state, seed)
        faults = Faults(api, directory, layout, checker.state, observer, seed)
        began, errors = time.monotonic(), []
        try:
            async with observer.running(), asyncio.TaskGroup() as group:
                claims = group.create_task(owner.run())
                others = (
                    workload.run(),
                    outsiders.run(),
                    tenant.run(),
                    layout.unsettle_tenant(seed),
                )
                tasks = [claims, *map(group.create_task, others)]
                await _rounds(faults, checker, count)
                if not checker.violations:
                    owner.stopping = True
                    await _drain(workload, claims, checker)
                for task in tasks:
                    task.cancel()
        except* ChaosError as failures:
            errors = _leaves(failures)
        await tenant.leave()
        print(f"outside pods: {outsiders.sent}")
        print(f"hostile tenant: {tenant.writes['taken']} of {tenant.writes.total()} writes taken")
        longest = max(owner.waits, default=0)
        print(f"guaranteed work: {len(owner.waits)} starts, the slowest in {longest:.1f} s")
        _report(faults, workload, checker, errors, time.monotonic() - began)
        return not (checker.violations or errors)


def _client(directory: Directory, user: str = "") -> Client:
    credentials = Credentials(str(directory.kubeconfig))
    credentials.impersonation = [("Impersonate-User", user)] if user else []
    return Client(credentials, "muster-chaos")


async def _rounds(faults: Faults, checker: Checker, count: int) -> None:
    began = time.monotonic()
    while (left := count - faults.dealt.total()) and not checker.violations:
        kinds = await faults.deal(min(_ROUND, left))
        await faults.wait_recovered()
        # No new fault until then: a restart could hide what the last one broke.
        await checker.settle(_PATIENCE)
        progress = f"{time.monotonic() - began:4.0f} s, {faults.dealt.total():3} faults"
        print(f"{progress}: {', '.join(kinds)}", flush=True)


async def _drain(workload: Workload, claims: asyncio.Task[None], checker: Checker) -> None:
    """With no new work, every application must run and end, and leave nothing behind."""
    workload.stopping = True
    try:
        await until(lambda: not (workload.active or checker.state.judged()), "all work to end")
        await until(claims.done, "the guaranteed work to end")
    finally:
        await checker.settle(_PATIENCE)


def _leaves(error: BaseException) -> list[str]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [str(error)]


def _report(
    faults: Faults, workload: Workload, checker: Checker, errors: list[str], seconds: float
) -> None:
    for title, counts in (("faults", faults.dealt), ("completed", workload.completed)):
        print(f"{title}: {', '.join(f'{count} {kind}' for kind, count in sorted(counts.items()))}")
    print(
        f"seen: {checker.events} pod events, {len(checker.evicted)} evictions, "
        f"{len(checker.placeholders)} placeholders; longest lapse {checker.longest_lapse:.1f} s"
    )
    problems = sorted(map(str, checker.violations)) + errors
    for problem in problems:
        print(f"VIOLATION {problem}")
    for pod in checker.state.judged() if problems else ():
        where = "gated" if pod.gated else "ended" if pod.ended else pod.node or "unbound"
        print(f"  {pod.key} cpu={pod.requests['cpu'] / 1000:g} {where} {pod.reason}")
    print(f"{faults.dealt.total()} faults in {seconds:.0f} s, {len(problems)} violations")
