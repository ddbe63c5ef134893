"""Sysprof's own memory profiler. It needs sysprofd and polkit, which get a bus to themselves."""

from pathlib import Path

from harness.lab import Lab
from harness.process import Process

BUS = """<busconfig><listen>{address}</listen><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""
# sysprof-cli gives its command no input, and misses the maps of one that starts too soon.
STARTER = 'exec </proc/$PPID/fd/0; read -r _; LD_PRELOAD=libsysprof-memory-4.so exec "$0"'
UNWANTED = ("battery", "cpu", "disk", "memory", "network", "decode")


def record(lab: Lab, log: Path, program: Path) -> Process:
    """Returns sysprof-cli, whose input and output are the program's."""
    address = f"unix:path={lab.dir}/bus"
    env = {f"DBUS_{kind}_BUS_ADDRESS": address for kind in ("SYSTEM", "SESSION")}
    config = lab.dir / "bus.conf"
    config.write_text(BUS.format(address=address))

    bus = lab.spawn("dbus-daemon", "--nofork", "--print-address", f"--config-file={config}")
    bus.wait_for_stdout("^unix:")
    polkit = lab.spawn("/usr/lib/polkit-1/polkitd", env=env)
    lab.spawn("/usr/libexec/sysprofd", env=env).wait_for_stderr("Name: org.gnome.Sysprof3")
    polkit.wait_for_stdout("Acquired the name")

    # Without --pid it would sample the whole machine. In a desktop session it wants no terminal.
    options = ["--memprof", "--pid", lab.spawn("cat").pid, *(f"--no-{source}" for source in UNWANTED)]
    env["DESKTOP_SESSION"] = "none"
    cli = lab.spawn("sysprof-cli", *options, log, "--", "sh", "-c", STARTER, program, env=env)
    maps = Path(f"/proc/{cli.pid}/maps")
    cli.wait_for(lambda: maps.read_text().count("[perf_event]") >= 2, "its counters")
    cli.send("")
    return cli
