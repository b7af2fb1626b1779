"""Running a pod's container under runc, confined as its manifest says. It needs root."""

import json
import os
import shutil
import subprocess

from local_pods import Pod, command_of, variables_of
from manifests import run

#: The node has address 1, and the pods follow in the order that they start.
NETWORK = "10.0.0"


def _ip(*commands):
    for command in commands:
        run("ip", *command.split())


def _bind(source, destination, read_only):
    options = ["bind", "ro" if read_only else "rw"]
    return {"type": "bind", "source": str(source), "destination": destination, "options": options}


class Container(Pod):
    def __init__(self, name, bundle):
        command = "runc", "run", "--bundle", bundle, name
        with open(bundle / "log", "w") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        super().__init__(process, bundle / "log")
        self.name = name

    def signal(self, name):
        run("runc", "kill", self.name, name)


class Node:
    """A bridge, and on it a network namespace for each pod."""

    def __init__(self, folder, root, image, sources, hosts):
        #: `sources` has a folder or a dict of variables for the name of each Secret and claim.
        self.folder, self.root, self.image, self.sources = folder, root, image, sources
        self.containers = []
        lines = [f"{address} {name}\n" for name, address in hosts.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        _ip("link set lo up", "link add node up type bridge", f"addr add {NETWORK}.1/24 dev node")

    def start(self, pod):
        number = len(self.containers) + 2
        name, address = f"dcosim-{number}", f"{NETWORK}.{number}"
        _ip(
            f"netns add {name}",
            f"link add {name} up master node type veth peer eth0 netns {name}",
            f"-n {name} addr add {address}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        )
        (bundle := self.folder / name).mkdir()
        run("runc", "spec", "--bundle", bundle)
        config = json.loads((bundle / "config.json").read_text())
        self._configure(config, pod, bundle, address)
        (bundle / "config.json").write_text(json.dumps(config))
        self.containers.append(Container(name, bundle))
        return self.containers[-1]

    def _configure(self, config, pod, bundle, address):
        [container] = pod["containers"]
        user, confined = pod["securityContext"], container["securityContext"]
        assert confined["capabilities"] == {"drop": ["ALL"]}
        variables = dict(each.split("=", 1) for each in self.image["Env"])
        variables |= variables_of(container, self.sources, address)
        config["root"] = {"path": str(self.root), "readonly": confined["readOnlyRootFilesystem"]}
        config["process"] = {
            "args": command_of(container, variables),
            "env": [f"{name}={value}" for name, value in variables.items()],
            "cwd": self.image["WorkingDir"],
            "user": {"uid": user["runAsUser"], "gid": user["runAsGroup"]},
            "noNewPrivileges": not confined["allowPrivilegeEscalation"],
            "capabilities": {},
        }
        config["linux"]["resources"]["memory"] = {"limit": int(variables["MEMORY_LIMIT"])}
        [network] = [each for each in config["linux"]["namespaces"] if each["type"] == "network"]
        network["path"] = f"/run/netns/{bundle.name}"

        shutil.copy(self.folder / "hosts", bundle)
        with open(bundle / "hosts", "a") as hosts:
            print(address, config["hostname"], file=hosts)
        config["mounts"].append(_bind(bundle / "hosts", "/etc/hosts", read_only=True))
        folders = {v["name"]: self._volume(v, bundle, user["fsGroup"]) for v in pod["volumes"]}
        for mount in container["volumeMounts"]:
            bound = _bind(folders[mount["name"]], mount["mountPath"], mount.get("readOnly"))
            config["mounts"].append(bound)

    def _volume(self, volume, bundle, group):
        if "persistentVolumeClaim" in volume:
            return self.sources[volume["persistentVolumeClaim"]["claimName"]]
        folder = bundle / volume["name"]
        if "secret" in volume:
            shutil.copytree(self.sources[volume["secret"]["secretName"]], folder)
            for file in folder.iterdir():
                os.chown(file, 0, group)
                file.chmod(volume["secret"].get("defaultMode", 0o644))
        folder.mkdir(exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2777)
        return folder

    def close(self):
        for container in reversed(self.containers):
            run("runc", "delete", "--force", container.name, check=False)
            container.process.wait()
