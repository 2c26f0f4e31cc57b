import pytest

from muster_bench.errors import BenchError
from muster_bench.workload import Size, generate, read_nodes, read_pods

PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_spec\na,4000,8192,0,\nb,12000,16384,2,T4|A10\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "trace.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        PODS,
        "\ufeff" + PODS.replace("\n", "\r\n"),
        PODS.replace(",", ";"),
        PODS.replace(",", "\t"),
        PODS.replace(",", ", "),
        "Exported pods\n\n" + PODS + ",,,,\nTotal,16000,24576,2,\n",
        PODS.replace("cpu_milli", "CPU Milli").replace("4000", "4000.0"),
    ],
    ids=["plain", "windows", "semicolons", "tabs", "spaces", "title", "spreadsheet"],
)
def test_pods_are_read_however_they_were_saved(saved, text):
    assert read_pods(saved(text)) == [Size(4000, 8192), Size(12000, 16384, 2, ("T4", "A10"))]


def test_nodes_need_no_model_column(saved):
    nodes = read_nodes(saved("gpu,memory_mib,cpu_milli\n8,1024,96000\n"))
    assert nodes == [Size(96000, 1024, 8)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PODS.replace("12000", "12.000"), "line 3: cpu_milli is '12.000'"),
        (PODS.replace("8192", "-1"), "line 2: memory_mib is '-1'"),
        (PODS + "c,1000\n", "line 4: memory_mib is ''"),
        (PODS.replace("12000", "12,000"), "line 3: more cells"),
        (PODS.replace("T4|A10", "T4 or A10"), "line 3: gpu_spec"),
        (PODS.replace("num_gpu", "gpu"), "columns cpu_milli, memory_mib, num_gpu"),
        (PODS.splitlines()[0], "no rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(BenchError, match=message):
        read_pods(saved(text))


def test_an_unreadable_file_is_refused(saved, tmp_path):
    with pytest.raises(BenchError, match="not UTF-8"):
        read_pods(saved(PODS, "utf-16"))
    with pytest.raises(BenchError, match="No such file"):
        read_pods(tmp_path / "absent.csv")


def test_the_generated_trace_asks_for_more_gpus_than_exist():
    nodes, pods = generate()
    assert sum(pod.gpus for pod in pods) > sum(node.gpus for node in nodes)
