"""What a ResourceClaim takes of quota and of room, before and after it is allocated."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field

from muster.api import dra
from muster.api.resource_names import DeviceSet, class_resource, device_set
from muster.engine.state.inventory import DeviceId, DeviceSupply, Inventory


class Size(Struct):
    quota: Counter[str] = field(default_factory=Counter)
    room: Counter[str] = field(default_factory=Counter)
    doubts: list[str] = []  # why node fit is not certain. Quota is never too little


def size_of_spec(inventory: Inventory, spec: dra.ClaimSpec, namespace: str) -> Size:
    """Raises ValueError if it names a class that does not exist."""
    size = Size(doubts=["its constraints are not checked"] * bool(spec.devices.constraints))
    for request in spec.devices.requests:
        ways = [_way(inventory, one, namespace) for one in _alternatives(request)]
        if not ways:
            continue
        most = Counter[str]()
        for exact, _, count in ways:
            most |= {class_resource(exact.device_class_name): count}
        size.quota += most
        exact, supply, count = next((way for way in ways if way[2] <= way[1].most), ways[0])
        size.doubts += _doubts(exact, supply, len(ways))
        if not (supply.pooled or (supply.problem and not supply.most and not exact.selectors)):
            size.room += Counter(dict.fromkeys(supply.within, count))
    return _with_extended(inventory, size)


def size_of_allocation(inventory: Inventory, claim: dra.ResourceClaim) -> Size:
    classes = {
        f"{request.name}/{one.name}".rstrip("/"): one.device_class_name
        for request in claim.spec.devices.requests
        for one in _alternatives(request)
    }
    taken = [result for result in _results(claim) if result.request in classes]
    quota = Counter(class_resource(classes[result.request]) for result in taken)
    return _with_extended(inventory, Size(quota, inventory.sets_with(devices_of(claim))))


def devices_of(claim: dra.ResourceClaim) -> list[DeviceId]:
    return [(result.driver, result.pool, result.device) for result in _results(claim)]


def sets_in(spec: dra.ClaimSpec) -> Iterator[DeviceSet]:
    return (_set_of(one) for request in spec.devices.requests for one in _alternatives(request))


def _results(claim: dra.ResourceClaim) -> list[dra.AllocatedDevice]:
    results = claim.status.allocation.devices.results if claim.status.allocation else ()
    return [result for result in results if not result.admin_access]


def _alternatives(request: dra.DeviceRequest) -> list[dra.ExactRequest]:
    """Administrative access takes a device from nobody."""
    listed = (request.exactly,) if request.exactly else request.first_available
    return [one for one in listed if not one.admin_access]


def _set_of(exact: dra.ExactRequest) -> DeviceSet:
    selectors = tuple(one.cel.expression.strip() for one in exact.selectors)
    return device_set(exact.device_class_name, selectors)


def _way(
    inventory: Inventory, exact: dra.ExactRequest, namespace: str
) -> tuple[dra.ExactRequest, DeviceSupply, int]:
    if exact.device_class_name not in inventory.classes:
        raise ValueError(f"DeviceClass {exact.device_class_name} does not exist")
    supply = inventory.supply(_set_of(exact), namespace)
    return exact, supply, max(supply.most, 1) if exact.allocation_mode == "All" else exact.count


def _doubts(exact: dra.ExactRequest, supply: DeviceSupply, ways: int) -> Iterator[str]:
    name = exact.device_class_name
    if ways > 1:
        yield f"firstAvailable counts as its largest request of each class, and waits for {name}"
    if exact.allocation_mode == "All":
        yield f"allocationMode All counts as {supply.most} of {name}, the most that any node has"
    if supply.pooled:
        yield f"the devices of {name} are shared or on no one node, so only quota is checked"
    if supply.problem:
        yield f"{supply.problem}, so it is planned for any device of {name}"


def _with_extended(inventory: Inventory, size: Size) -> Size:
    """Pods that ask for the extended resource compete for the same devices."""
    for resource, name in inventory.extended.items():
        if count := size.room[device_set(name)]:
            size.room[resource] = count
    return size
