"""Typed views of resource.k8s.io/v1, the kinds of Dynamic Resource Allocation."""

import msgspec

from muster.api.objects import NodeSelector, Object, Present, Taint, View
from muster.api.quantity import Quantity


class Cel(View, frozen=True):
    expression: str = ""


class DeviceSelector(View, frozen=True):
    cel: Cel = Cel()


class DeviceClassSpec(View, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(View, frozen=True):
    """Exactly one field is set."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Capacity(View, frozen=True):
    value: Quantity = 0


class Device(View, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    node_name: str = ""
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Present, ...] = ()
    allow_multiple_allocations: bool = False


class Pool(View, frozen=True):
    name: str = ""
    generation: int = 0


class ResourceSliceSpec(View, frozen=True):
    driver: str = ""
    node_name: str = ""
    pool: Pool = Pool()
    devices: tuple[Device, ...] = ()


class ResourceSlice(Object, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()


class ExactRequest(View, frozen=True):
    """A request's `exactly`, or an entry of its `firstAvailable`. Only the latter has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    capacity: Present | None = None


class DeviceRequest(View, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceClaim(View, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[Present, ...] = ()


class ClaimSpec(View, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(View, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class AllocatedDevices(View, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(View, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class ClaimStatus(View, frozen=True):
    allocation: Allocation | None = None


class ResourceClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(View, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()
