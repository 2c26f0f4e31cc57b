"""What Muster's processes export to Prometheus."""

import contextlib
import http.client

from prometheus_client.parser import text_string_to_metric_families

from support.cluster import Cluster


def scrape(cluster: Cluster, deployment: str) -> str:
    [pod] = cluster.system_pods(deployment)
    connection = http.client.HTTPConnection(pod["status"]["podIP"], 8080, timeout=10)
    with contextlib.closing(connection):
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def values(text: str, name: str, **labels: str) -> list[float]:
    return [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
