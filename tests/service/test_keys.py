import numpy as np
import pytest
import zmq

from doastream.clients.sender import Sender
from doastream.service.api import process as server
from doastream.service.keys import ServiceKeys, generate, use_client_keys
from doastream.service.runtime.sockets import Sockets, claim
from doastream.service.settings import ServiceSettings
from tests.running import Service, eventually, free_port, started


def arrives(service_keys, flag, prepare):
    """Tell whether a client that `prepare` has set up gets a message through to a socket of the service."""
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with Sockets(ServiceSettings(keys=service_keys)) as sockets:
        pull, push = sockets.bind(sockets.open(zmq.PULL), endpoint, flag), sockets.open(zmq.PUSH)
        monitor = push.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        prepare(push, endpoint)
        push.connect(endpoint)
        push.send(b"hello")
        ready = zmq.select([pull, monitor], [], [], 30)[0]
        assert ready
        return pull in ready


def holding(keys):
    return lambda socket, endpoint: use_client_keys(socket, endpoint, keys)


def test_only_listed_clients_get_in_and_never_to_the_inner_sockets(tmp_path):
    service, radio = generate(tmp_path, "radio")
    _, retired = generate(tmp_path, "retired")
    (service / "clients/retired.key").unlink()
    assert arrives(service, "--ingest", holding(radio))
    assert not arrives(service, "--ingest", holding(retired))
    assert not arrives(service, "--ingest", holding(None))
    assert not arrives(service, "--link", holding(radio))


def test_secrets_are_private_and_never_overwritten(tmp_path):
    generate(tmp_path)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.key_secret")] == [0o600, 0o600]
    with pytest.raises(FileExistsError, match="--client"):
        generate(tmp_path)
    with pytest.raises(ValueError, match="name"):
        generate(tmp_path, "../elsewhere")


def test_the_wrong_folder_is_named(tmp_path):
    _, client = generate(tmp_path)
    with pytest.raises(ValueError, match="the service's folder"):
        Sockets(ServiceSettings(keys=client))


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]"])
def test_binding_beyond_loopback_is_refused_with_the_cure(host):
    with Sockets(ServiceSettings()) as sockets, pytest.raises(ValueError, match=r"--ingest .* --keys"):
        sockets.bind(sockets.open(zmq.PULL), f"tcp://{host}:{free_port()}", "--ingest")
    with pytest.raises(ValueError, match="DOASTREAM_TOKEN"):
        server.run(ServiceSettings(http=f"{host}:{free_port()}"), lifeline=None)


def test_a_links_folder_is_private_and_holds_one_of_each_process(tmp_path):
    folder = tmp_path / "link"
    claim(folder, "worker")
    claim(folder, "ingest")
    assert folder.stat().st_mode & 0o777 == 0o700
    with pytest.raises(OSError, match="another worker"):
        claim(folder, "worker")
    folder.chmod(0o777)
    with pytest.raises(PermissionError, match="other users"):
        claim(folder, "worker")


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b'curve\n    public-key = "short"\n', b"public-key"])
def test_a_damaged_key_file_is_named_and_shuts_out_nobody_else(tmp_path, content):
    service, radio = generate(tmp_path, "radio")
    (service / "clients/broken.key").write_bytes(content)
    assert arrives(service, "--ingest", holding(radio))
    (problem,) = ServiceKeys(service).problems()
    assert "broken.key" in problem


def test_a_service_with_an_empty_key_file_names_it_takes_clients_and_stops(tmp_path):
    keys, radio = generate(tmp_path, "radio")
    (keys / "clients/empty.key").touch()
    with Service() as service, started("serve", *service.flags, "--no-save-state", "--keys", keys) as service.process:
        service.wait_until_ready()
        assert "empty.key" in service.get("/v1/status")["advice"]
        with Sender(service.ingest, keys=radio) as sender:
            sender.send(np.ones((4, 256), np.complex64))
        eventually(lambda: service.stream_status("radio")["snapshots_received"] == 256)
        (keys / "clients/empty.key").unlink()
        assert service.get("/v1/status")["pairs"][0]["ingest"]["key_problems"] == []
        ingest = service.child("ingest")
        ingest.terminate()
        eventually(lambda: not ingest.is_running())
