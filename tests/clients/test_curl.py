"""curl, over HTTP and over HTTPS."""

import json
import ssl
from pathlib import Path

import pytest
from harness import MIB, noise, run, throwaway

CURL = ["curl", "--disable", "--silent", "--show-error", "--fail", "--location"]
DATA = noise(2 * MIB + 999)
UNTRUSTED = 60


@pytest.fixture
def local(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


def test_one_command_each_uploads_appends_and_downloads(plain, folder, local):
    run(*CURL, "-T", local, plain.link(f"{folder}/f", "CREATE"))
    run(*CURL, "-X", "POST", "-T", local, plain.link(f"{folder}/f", "APPEND"))
    assert run(*CURL, plain.link(f"{folder}/f", "OPEN")) == DATA + DATA


def test_a_pipe_goes_to_the_second_step_and_a_form_to_both(plain, folder):
    run(*CURL, "-T", "-", plain.link(f"{folder}/piped", "CREATE&data=true"), stdin=DATA)
    form = "op=DELETE&a=1+2%20"
    run(*CURL, "-X", "PUT", "--data-binary", form, plain.link(f"{folder}/form", "CREATE"))
    assert plain.run("-cat", f"{folder}/piped", f"{folder}/form") == DATA + form.encode()


def test_a_download_is_resumed(plain, folder, local):
    plain.run("-put", local, folder)
    local.write_bytes(DATA[: MIB + 1])
    run(*CURL, "-C", "-", "-o", local, plain.link(f"{folder}/data", "OPEN"))
    assert local.read_bytes() == DATA


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_one_certificate_covers_every_gateway(secure, local, version):
    curl = [*CURL, f"--tlsv{version}", "--tls-max", version]
    curl += ["--cacert", secure.env["WEBHDFS_CERTIFICATE"]]
    path = f"/user/ann/tls-{version}"
    run(*curl, "-T", local, secure.link(path, "CREATE"))
    location = json.loads(run(*curl, secure.link(path, "OPEN&noredirect=true")))["Location"]
    assert location.startswith("https://") and secure.address not in location
    assert run(*curl, location) == DATA
    run(*CURL, location, status=UNTRUSTED)


def test_a_certificate_is_kept_or_given_and_its_authority_outlasts_a_new_name(tmp_path):
    with throwaway("--https", "--datanodes=1") as cluster:
        host, port = cluster.address.split(":")
        trusted = tmp_path / "trusted.pem"
        trusted.write_bytes(cluster.run("webhdfs", "certificate"))
        assert trusted.read_text() == Path(cluster.env["WEBHDFS_CERTIFICATE"]).read_text()
        before = ssl.get_server_certificate((host, int(port)))
        cluster.run("cluster", "restart", "gateway")
        assert ssl.get_server_certificate((host, int(port))) == before

        link = cluster.link("/", "LISTSTATUS").replace(host, "files.test")
        curl = [*CURL, "--resolve", f"files.test:{port}:{host}", link, "--cacert"]
        run(*curl, trusted, status=UNTRUSTED)
        cluster.run("cluster", "start", "-Ddfs.webhdfs.host.names=files.test")
        run(*curl, trusted)

        given, key = tmp_path / "given.pem", tmp_path / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=files.test".split()  # noqa: SIM905
        run("openssl", *request, "-out", given, "-keyout", key)
        given.write_bytes(given.read_bytes().replace(b"\n", b"\r\n"))
        files = [f"-Ddfs.webhdfs.https.certificate={given}", f"-Ddfs.webhdfs.https.key={key}"]
        status = json.loads(cluster.run("cluster", "start", "--json", *files))
        assert status["webhdfs"] == cluster.url and "webhdfs_certificate" not in status
        run(*curl, given)
        run(*curl, trusted, status=UNTRUSTED)
