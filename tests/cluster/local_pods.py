"""Running a pod's own command as a local process, with what a kubelet would give it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from dask.utils import parse_bytes
from loopback import PATIENCE


class Pod:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def succeeds(self):
        assert self.process.wait(PATIENCE) == 0, self.log
        return self.log


class Node:
    """Each pod has a folder of its own for a root. Only a claim is shared."""

    def __init__(self, folder, secrets, services):
        #: A Secret is a folder of files, or a dict of variables. A Service is an address.
        self.folder, self.secrets, self.services = folder, secrets, services
        self.pods = []

    def start(self, spec, **more_variables):
        root = self.folder / f"pod-{len(self.pods)}"
        (root / "tmp").mkdir(parents=True)
        [container] = spec["containers"]
        names = self._mount(spec, container, root) | self.services

        def here(text):
            pattern = "|".join(rf"(?<![\w.]){re.escape(name)}\b" for name in names)
            return re.sub(pattern, lambda found: names[found[0]], text)

        variables = more_variables | variables_of(container, self.secrets, "127.0.0.1")
        program, *arguments = map(here, command_of(container, variables))
        variables = {name: here(value) for name, value in variables.items()}
        home = dict.fromkeys(["HOME", "TMPDIR"], names["/tmp"])
        with open(root / "log", "w") as log:
            process = subprocess.Popen(
                [Path(sys.executable).with_name(program), *arguments],
                env=os.environ | home | variables,
                cwd=names["/tmp"],
                stdout=log,
                stderr=log,
            )
        self.pods.append(Pod(process, root / "log"))
        return self.pods[-1]

    def _mount(self, spec, container, root):
        volumes, places = {volume["name"]: volume for volume in spec["volumes"]}, {}
        for mount in container["volumeMounts"]:
            volume, place = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
            if "secret" in volume:
                shutil.copytree(self.secrets[volume["secret"]["secretName"]], place)
            if "persistentVolumeClaim" in volume:
                place = self.folder / volume["persistentVolumeClaim"]["claimName"]
            place.mkdir(exist_ok=True)
            places[mount["mountPath"]] = str(place)
        return places

    def close(self):
        for pod in reversed(self.pods):
            pod.process.kill()
            pod.process.wait()


def variables_of(container, secrets, address):
    variables = {}
    for source in container.get("envFrom", []):
        variables |= secrets[source["secretRef"]["name"]]
    return variables | {each["name"]: _value(each, container, address) for each in container["env"]}


def command_of(container, variables):
    def expanded(found):
        return variables[found[1]] if found[1] else "$"

    words = container["command"] + container["args"]
    return [re.sub(r"\$\$|\$\((\w+)\)", expanded, word) for word in words]


def _value(variable, container, address):
    if "value" in variable:
        return variable["value"]
    if variable["valueFrom"] == {"fieldRef": {"fieldPath": "status.podIP"}}:
        return address
    assert variable["valueFrom"] == {"resourceFieldRef": {"resource": "limits.memory"}}
    return str(parse_bytes(container["resources"]["limits"]["memory"]))
