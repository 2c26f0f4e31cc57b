"""A container's httpGet probes. A probe of any other kind counts as passing."""

import asyncio
import logging
import time

import aiohttp

from muster_sandbox.kubelet.pod import BoundPod
from muster_sandbox.kubelet.views import Probe

log = logging.getLogger(__name__)

# While a probe is failing we ask more often than a kubelet would, so that tests wait less.
_EAGER_PERIOD = 0.2


async def until_unhealthy(pod: BoundPod) -> None:
    """Keep the pod's readiness up to date, and return when its container must be restarted."""
    container = pod.latest.spec.containers[0]
    if startup := container.startup_probe:
        patience = startup.period_seconds * startup.failure_threshold
        deadline = time.monotonic() + startup.initial_delay_seconds + patience
        while not await _passes(pod, startup):
            if time.monotonic() > deadline:
                log.warning("%s failed its startup probe", pod.latest.metadata.key)
                return
            await asyncio.sleep(_EAGER_PERIOD)
    async with asyncio.TaskGroup() as tasks:
        readiness = tasks.create_task(_track_readiness(pod, container.readiness_probe or Probe()))
        liveness = container.liveness_probe or Probe()
        await asyncio.sleep(liveness.initial_delay_seconds)
        await _until_failing(pod, liveness)
        log.warning("%s failed its liveness probe", pod.latest.metadata.key)
        readiness.cancel()


async def _track_readiness(pod: BoundPod, probe: Probe) -> None:
    await asyncio.sleep(probe.initial_delay_seconds)
    while True:
        while not await _passes(pod, probe):
            await asyncio.sleep(_EAGER_PERIOD)
        await pod.report_running(ready=True)
        await _until_failing(pod, probe)
        await pod.report_running(ready=False)


async def _until_failing(pod: BoundPod, probe: Probe) -> None:
    failures = 0
    while failures < probe.failure_threshold:
        await asyncio.sleep(probe.period_seconds)
        failures = 0 if await _passes(pod, probe) else failures + 1


async def _passes(pod: BoundPod, probe: Probe) -> bool:
    if (get := probe.http_get) is None:
        return True
    port = pod.latest.spec.containers[0].port_number(get.port)
    url = f"{get.scheme.lower()}://{pod.ip}:{port}/{get.path.lstrip('/')}"
    try:
        async with (
            asyncio.timeout(probe.timeout_seconds),
            aiohttp.ClientSession() as session,
            # A kubelet does not verify certificates either.
            session.get(url, ssl=False, allow_redirects=False) as response,
        ):
            return response.ok
    except (aiohttp.ClientError, TimeoutError):
        return False
