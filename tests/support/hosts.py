"""Hosts on one machine: network namespaces on a private bridge, each with a folder of its own."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Host:
    def __init__(self, namespace, folder, names):
        self.folder = folder
        self._namespace = namespace
        self._names = names

    def start(self, command, **options):
        """Start a shell command. `ip netns exec` gives it mounts of its own, for its hosts file."""
        script = f'mount --bind "$0" /etc/hosts && exec {command}'
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        return subprocess.Popen(
            ["ip", "netns", "exec", self._namespace, "sh", "-c", script, self._names],
            cwd=self.folder,
            env=environment,
            text=True,
            **options,
        )

    def run(self, command):
        with self.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            out, err = process.communicate()
        assert process.returncode == 0, f"{command}\n{out}{err}"
        return out


@contextmanager
def hosts(names, domain, root):
    """Hosts that know each other as NAME.DOMAIN, and can reach nothing else."""
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2")
    switch = f"halfsight-{os.getpid()}"
    addresses = {name: f"10.74.0.{number}" for number, name in enumerate(names, 1)}
    table = root / "hosts"
    table.write_text("".join(f"{at} {name}.{domain}\n" for name, at in addresses.items()))
    with ExitStack() as stack:
        try:
            ip("netns", "add", switch)
            stack.callback(ip, "netns", "delete", switch)
            ip("-n", switch, "link", "add", "name", "hub", "up", "type", "bridge")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make a network namespace: {error.stderr.decode().strip()}")
        made = {}
        for name, address in addresses.items():
            space, port = f"{switch}-{name}", f"to-{name}"
            ip("netns", "add", space)
            stack.callback(ip, "netns", "delete", space)
            ip("-n", switch, *f"link add {port} type veth peer name eth0 netns {space}".split())
            ip("-n", switch, "link", "set", port, "master", "hub", "up")
            ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
            for device in "lo", "eth0":
                ip("-n", space, "link", "set", device, "up")
            (root / name).mkdir()
            made[name] = Host(space, root / name, table)
        yield made
