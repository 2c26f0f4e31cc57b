"""The cluster's certificates, tokens and kubeconfigs, all made afresh for each run."""

import base64
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from muster_sandbox.network import LOCALHOST

# The scheduler and controller manager get their real names, and so their real RBAC.
_GROUPS = {
    "sandbox-admin": "system:masters",
    "sandbox-kubelet": "system:masters",
    "system:kube-scheduler": "system:authenticated",
    "system:kube-controller-manager": "system:authenticated",
}


class Credentials:
    """One self-signed certificate serves every component, and is the client's pass to etcd."""

    def __init__(self, folder: Path, server: str) -> None:
        self.certificate = folder / "tls.crt"
        self.key = folder / "tls.key"
        self.signing_key = folder / "service-accounts.key"
        self.token_file = folder / "tokens.csv"
        self._server = server
        self._tokens = {user: secrets.token_urlsafe() for user in _GROUPS}

        _new_key(self.signing_key)
        self.certificate.write_bytes(_self_signed(_new_key(self.key), server))
        rows = (f"{token},{user},{user},{_GROUPS[user]}\n" for user, token in self._tokens.items())
        write_private(self.token_file, "".join(rows))

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.certificate)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def user_kubeconfig(self, path: Path, user: str) -> Path:
        return self._kubeconfig(path, {"token": self._tokens[user]}, "default")

    def pod_kubeconfig(self, path: Path, token_file: Path, namespace: str) -> Path:
        return self._kubeconfig(path, {"tokenFile": str(token_file)}, namespace)

    def _kubeconfig(self, path: Path, user: dict[str, str], namespace: str) -> Path:
        name = "muster-sandbox"
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": self._server, "certificate-authority-data": authority}
        context = {"cluster": name, "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": context}],
            "current-context": name,
        }
        write_private(path, yaml.safe_dump(config))
        return path


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step, so that a reader never sees half a token."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    write_private(path, pem.decode())
    return key


def _self_signed(key: ec.EllipticCurvePrivateKey, server: str) -> bytes:
    name = x509.Name.from_rfc4514_string("CN=muster-sandbox")
    addresses = {LOCALHOST, urlsplit(server).hostname or LOCALHOST}
    hosts: list[x509.GeneralName] = [x509.IPAddress(ip_address(host)) for host in addresses]
    hosts += [x509.DNSName("localhost"), x509.DNSName("kubernetes.default.svc")]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)
