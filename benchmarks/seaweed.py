"""seaweedfs, a real S3 server, on 127.0.0.1."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path

_SERVICES = ("master", "volume", "filer", "s3")
_PATIENCE = 120


def _free_ports(count):
    with contextlib.ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


class Seaweed:
    """`identities` gives each key's secret and rights."""

    def __init__(self, program, folder, identities):
        self.folder = Path(folder)
        known = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": may}
            for key, (secret, may) in identities.items()
        ]
        (self.folder / "keys.json").write_text(json.dumps({"identities": known}))
        names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.ports, self.port = ports, ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.command = [
            *(program, "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=1000"),
            *("-s3", "-s3.config=keys.json", "-s3.port.iceberg=0", "-volume.preStopSeconds=0"),
            *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + _PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.1)
        self.close()
        raise RuntimeError(f"seaweedfs did not start: {(self.folder / 'log').read_text()[-2000:]}")

    def close(self):
        self.process.kill()
        self.process.wait()
        for service in _SERVICES:  # no option moves these
            name = f"seaweedfs-{service}-grpc-{self.ports[f'{service}.port.grpc']}.sock"
            Path("/tmp", name).unlink(missing_ok=True)
