"""Builders for the objects of DRA, for one made-up driver."""

from support.manifests import Manifest

DRIVER = "gpu.example.com"
DEVICES = f"{DRIVER}.deviceclass.resource.k8s.io/devices"
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"


def device_class(name: str = DRIVER, **spec: object) -> Manifest:
    selectors = [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]
    return _object("DeviceClass", name, {"selectors": selectors, **spec})


def resource_slice(node: str, small: int = 0, large: int = 0) -> Manifest:
    sizes = ["40Gi"] * small + ["80Gi"] * large
    devices = [
        {"name": f"gpu-{number}", "capacity": {"memory": {"value": size}}}
        for number, size in enumerate(sizes)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    return _object("ResourceSlice", node, spec)


def exactly(count: int = 1, selector: str = "", **fields: object) -> Manifest:
    selectors = [{"cel": {"expression": selector}}] if selector else []
    stated = {"deviceClassName": DRIVER, "selectors": selectors, "count": count, **fields}
    return {field: value for field, value in stated.items() if value}


def claim_spec(count: int = 1, selector: str = "", **fields: object) -> Manifest:
    return {
        "devices": {"requests": [{"name": "gpu", "exactly": exactly(count, selector, **fields)}]}
    }


def claim(name: str, spec: Manifest | None = None) -> Manifest:
    return _object("ResourceClaim", name, spec or claim_spec())


def claim_template(name: str, spec: Manifest | None = None) -> Manifest:
    return _object("ResourceClaimTemplate", name, {"spec": spec or claim_spec()})


def from_template(name: str) -> Manifest:
    """Keywords for `pod_template`."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def sharing(name: str) -> Manifest:
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def _object(kind: str, name: str, spec: Manifest) -> Manifest:
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }
