"""A QEMU machine with systemd as PID 1, which runs scripts for the tests. Its disk is a copy."""

import base64
import os
import socket
from pathlib import Path

from harness import BUILD, Lab

PATIENCE_SECONDS = 180
KERNEL = os.environ.get("HEAPWATCH_KERNEL", "6.1")


class Guest:
    """The files are put into its /srv."""

    def __init__(self, lab: Lab, *files: Path) -> None:
        disk = lab.dir / "disk"
        assert lab.run("cp", "--sparse=always", BUILD / "vm/systemd.ext4", disk).wait() == 0
        for file in files:
            assert lab.run("debugfs", "-w", "-R", f"write {file} /srv/{file.name}", disk).wait() == 0

        self.console = lab.dir / "console"
        own, its = socket.socketpair()
        lab.spawn(
            *"qemu-system-x86_64 -nodefaults -display none -nic none -no-reboot".split(),
            *"-accel tcg,thread=single -cpu Nehalem -smp 2 -m 1G".split(),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=root"),
            *("-serial", f"file:{self.console}"),
            *("-chardev", f"socket,id=agent,fd={its.fileno()}", "-serial", "chardev:agent"),
            *("-kernel", BUILD / "vm" / KERNEL / "vmlinuz", "-append"),
            "root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd systemd.unit=multi-user.target"
            " console=ttyS0 loglevel=5 systemd.show_status=0 panic=-1 oops=panic mitigations=off"
            " tsc=reliable no_timer_check cryptomgr.notests",
            pass_fds=[its.fileno()],
        )
        its.close()
        own.settimeout(PATIENCE_SECONDS)
        self._port = lab.enter_context(lab.enter_context(own).makefile("rwb"))
        assert b"ready" in self._port.readline(), self.console.read_text()

    def attempt(self, script: str) -> tuple[int, str]:
        """The script's status and output. It stops at the first command that fails."""
        self._port.write(base64.b64encode(script.encode()) + b"\n")
        self._port.flush()
        status, _, output = self._port.readline().partition(b" ")
        assert status, f"the guest is gone:\n{self.console.read_text()[-5000:]}"
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def run(self, script: str) -> str:
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}\n{self.journal()}"
        return output

    def wait_for(self, script: str) -> str:
        """Runs one command until it succeeds."""
        return self.run(f"until {script}; do ((SECONDS < 90)); sleep 0.3; done")

    def journal(self) -> str:
        return self.attempt("journalctl -n 40 -o cat")[1]
