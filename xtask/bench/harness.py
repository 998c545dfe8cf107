"""Processes, loopback servers and reporting."""

import http.client
import os
import re
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/podloom"
PODLOOM = Path(os.environ.get("BENCH_BINARY", BUILT)).resolve()

Command = list[str | Path]


def tool(group: str, name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "xtask/tools", group], text=True).strip()) / name


def report(what: str, figures: str) -> None:
    print(f"  {what:<46} {figures}", flush=True)


def compare(what: str, ours: float, peer: float, unit: str) -> None:
    report(what, f"{ours:,.3f} against {peer:,.3f} {unit}: ratio {ours / peer:.3f}")


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"check failed: {what}")


def wait_for(condition: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"nothing within {seconds} s")
        time.sleep(0.002)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def certificate(folder: Path) -> None:
    """Writes tls.crt and tls.key."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    command = [*request.split(), "-keyout", "tls.key", "-out", "tls.crt"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


# Every server here is one that the benchmark has just started on loopback.
UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname = False
UNVERIFIED.verify_mode = ssl.CERT_NONE


def connect(port: int) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection("127.0.0.1", port, context=UNVERIFIED, timeout=60)


def processor_seconds(pid: int) -> float:
    """User and system time, with that of threads that have ended."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@dataclass
class Server:
    port: int
    pid: int

    def fetch(self, path: str, body: str | None = None) -> tuple[int, str]:
        connection = connect(self.port)
        try:
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError as error:
            return 0, str(error)
        finally:
            connection.close()

    def mebibytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def processor_seconds(self) -> float:
        return processor_seconds(self.pid)

    def metric(self, pattern: str) -> float:
        """The sum of the series whose name and labels match."""
        lines = (line.rsplit(" ", 1) for line in self.fetch("/metrics")[1].splitlines())
        return sum(float(value) for series, value in lines if re.match(pattern, series))


@contextmanager
def serving(command: Command, port: int, ready: str, folder: Path) -> Iterator[Server]:
    with (folder / "server.log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        server = Server(port, process.pid)
        wait_for(lambda: server.fetch(ready)[0] == 200 or process.poll() is not None)
        require(process.poll() is None, (folder / "server.log").read_text())
        yield server
    finally:
        process.kill()
        process.wait()


@contextmanager
def podloom(folder: Path, *flags: str, binary: Path = PODLOOM) -> Iterator[Server]:
    """`podloom serve` over TLS, on the policy.json in the folder."""
    port = free_port()
    serve = f"serve -p policy.json --tls-cert tls.crt --tls-key tls.key --listen 127.0.0.1:{port}"
    with serving([binary, *serve.split(), *flags], port, "/readyz", folder) as server:
        yield server


@dataclass
class Load:
    requests: int
    per_second: float
    median_ms: float
    p99_ms: float
    errors: int
    wrong: int


def load(url: str, reviews: Path, connections: int, seconds: int, *check: str) -> Load:
    """Sends the file's lines in turn. With `check`, answers are compared as load.lua describes."""
    command: Command = [tool("wrk", "wrk"), "-t1", f"-c{connections}", f"-d{seconds}s"]
    command += ["--timeout", "10s", "-s", HERE / "load.lua", url, "--", reviews, *check]
    figures = subprocess.check_output(command, text=True).splitlines()[-1].split()
    requests, micros, median, p99, errors, wrong = map(int, figures)
    return Load(requests, requests / micros * 1e6, median / 1000, p99 / 1000, errors, wrong)
