"""The shipped topologies. No container engine is needed: their commands run as plain processes on loopback."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from doastream.service.keys import use_client_keys
from tests.running import START_S, Service, eventually, free_port, started
from tests.service.radio import ANGLES_DEG, HOP, Radio, angles_of

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
MANIFESTS = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
RIGHT = pytest.approx(ANGLES_DEG, abs=0.1)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def translate(text, places):
    return re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text)


def here(words, variables, places, **options):
    """Start a container's command, with its addresses and folders replaced by the test's."""
    environment = {name: translate(value, places) for name, value in variables.items()}
    return started(*(translate(word, places) for word in words), env=environment, **options)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_the_compose_file_is_valid_and_publishes_on_loopback_only():
    command = ["docker-compose", "--profile", "demo", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(services[name]["command"] == shlex.split(COMPOSE[name]["command"]) for name in COMPOSE)


def test_the_compose_services_start_and_restart_in_any_order(stack):
    volumes = stack.enter_context(tempfile.TemporaryDirectory())  # Short, as a socket's path must be.
    a = stack.enter_context(Service())
    b = stack.enter_context(Service(http=a.http))

    def places(name):
        pair = b if name.endswith("-b") else a
        sockets = {
            "tcp://0.0.0.0:5555": pair.ingest,
            "tcp://ingest-a:5555": a.ingest,
            "tcp://0.0.0.0:5556": pair.publish,
        }
        folders = {"/run/doastream": f"{volumes}/links", "/var/lib/doastream": f"{volumes}/state"}
        return sockets | folders | {"0.0.0.0:8000": a.http, "127.0.0.1:8000": a.http}

    def start(name, words=None):
        words = words or shlex.split(COMPOSE[name]["command"])
        return stack.enter_context(here(words, COMPOSE[name].get("environment", {}), places(name)))

    def check(name):
        return start(name, COMPOSE[name]["healthcheck"]["test"][2:])

    start("api")
    assert eventually(lambda: a.get("/v1/status"), START_S)["state"] == "down"
    processes = {name: start(name) for name in ("ingest-a", "worker-b", "worker-a", "ingest-b")}
    a.wait_until_ready()
    a.connect()
    b.connect()
    assert [process.wait(60) for process in [check(name) for name in ("ingest-a", "worker-b", "api")]] == [0, 0, 0]

    north, south = Radio(a, "north"), Radio(b, "south", angles_deg=[5.0])
    assert (angles_of(north.measure()), angles_of(south.measure())) == (RIGHT, pytest.approx([5], abs=0.1))
    a.client.patch(south.path("settings"), json={"heading_deg": 100}).raise_for_status()
    assert [radio.measure()["settings_number"] for radio in (north, south)] == [0, 1]
    twins = Radio(a, "twin"), Radio(b, "twin")
    eventually(lambda: [twin.send() for twin in twins] and a.stream_status("twin")["state"] == "duplicate")

    processes["worker-b"].kill()
    eventually(lambda: south.status()["state"] == "down")
    south.send(300)
    eventually(lambda: south.status()["snapshots_received"] == 316 * HOP)
    assert (a.client.get("/readyz").status_code, a.client.get(south.path("coupling")).status_code) == (503, 503)
    assert angles_of(north.measure()) == RIGHT
    start("worker-b")
    simulator = start("simulator")
    a.wait_until_ready()
    eventually(lambda: a.get(south.path("doa"))["seq"] == 315)
    assert a.get(south.path("settings"))["settings"]["heading_deg"] == 100
    eventually(lambda: a.get("/v1/streams/sim/doa")["sources"], 60)
    simulator.terminate()


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_each_kubernetes_manifest_follows_its_schema(manifest):
    assert kubernetes_validate.validate(manifest, "1.31", strict=True)


def test_the_kubernetes_containers_work_together_with_keys_and_a_token(stack, tmp_path):
    assert stack.enter_context(started("keygen", tmp_path)).wait(60) == 0
    service, link, token = stack.enter_context(Service()), f"tcp://127.0.0.1:{free_port(5)}", "0123456789abcdef"
    places = {
        "/etc/doastream-keys": tmp_path / "service",
        "/etc/doastream": tmp_path,
        "/var/lib/doastream": tmp_path / "state",
        "tcp://0.0.0.0:5555": service.ingest,
        "tcp://0.0.0.0:5556": service.publish,
        "0.0.0.0:8000": service.http,
    } | {f"tcp://{host}:5560": link for host in ("0.0.0.0", "pair-0.doastream-pairs", "pair-1.doastream-pairs")}
    (tmp_path / "doastream.toml").write_text(translate(MANIFESTS[0]["data"]["doastream.toml"], places))
    for manifest in MANIFESTS:
        for container in (
            manifest["spec"]["template"]["spec"]["containers"] if manifest["apiVersion"] == "apps/v1" else ()
        ):
            variables = {variable["name"]: variable.get("value", token) for variable in container["env"]}
            stack.enter_context(here(container["args"], variables, places))
    service.wait_until_ready()
    assert service.client.get("/v1/status").status_code == 401
    service.client.headers["Authorization"] = f"Bearer {token}"

    with Service(service.ingest) as without_keys:
        without_keys.sender.connect(service.ingest)
        eventually(lambda: "keys" in service.get("/v1/status")["advice"])
    use_client_keys(service.sender, service.ingest, tmp_path / "client")
    use_client_keys(service.subscriber, service.publish, tmp_path / "client")
    service.connect()
    assert angles_of(Radio(service, "roof").measure()) == RIGHT
    assert angles_of(service.get("/v1/streams/roof/doa")) == RIGHT
    assert service.get("/openapi.json")["paths"]["/v1/status"]["get"]["security"] == [{"token": []}]
    assert stack.enter_context(started("status", "--http", service.http, env={"DOASTREAM_TOKEN": token})).wait(60) == 0
