"""Debian's own servers, attached to while they serve."""

import http.client
import re
import socket
import sys
from pathlib import Path

from harness import Lab, Process, Profile, functions
from harness.breakpoints import changed_code
from harness.machine import ROOT
from harness.targets import wait_for_probes

NGINX_CONFIGURATION = """
daemon off;
worker_processes 2;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} reuseport;
        return 200 "you asked for $uri";
    }}
}}
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def children(process: Process) -> list[int]:
    listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [int(pid) for pid in listed.split()]


def assert_whole_stacks(profile: Profile) -> None:
    profile.assert_nothing_lost()
    assert profile["quality"]["incomplete_stacks"] == 0


def test_redis_under_load(lab: Lab) -> None:
    port = free_port()
    redis = lab.spawn("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    redis.wait_for_stdout("Ready to accept connections")

    def ask(*words: str | int) -> str:
        return lab.run("redis-cli", "-p", port, *words).stdout.strip()

    load = ("redis-benchmark", "-p", port, "-c", 8, "-P", 8, "-q")
    background = lab.spawn(*load, "-l", "-t", "ping")
    redis.wait_for(lambda: "cmdstat_ping" in ask("info", "commandstats"), "the load")
    watch = lab.attach(redis.pid)
    assert lab.run(*load, "-n", 4000, "-r", 10**9, "-d", 777, "-t", "set").wait() == 0
    assert lab.run(*load, "-n", 4000, "incr", "counter").wait() == 0
    profile = watch.stop().profile
    assert background.running

    assert profile["allocator"] == "jemalloc"
    assert_whole_stacks(profile)
    # Every key has one value, read from a client into a string with a header and a terminator.
    values = [s for s in profile.stacks("processMultibulkBuffer") if s["size"]["max"] > 777]
    assert sum(stack["live_blocks"] for stack in values) >= int(ask("dbsize")) - 1 > 3900
    assert all("aeMain" in functions(stack) for stack in values)
    assert changed_code(redis.pid) == {}
    assert 4000 <= int(ask("get", "counter")) == int(ask("incr", "counter")) - 1


def test_nginx_and_its_workers(lab: Lab) -> None:
    port = free_port()
    (lab.dir / "nginx.conf").write_text(NGINX_CONFIGURATION.format(port=port))
    nginx = lab.spawn("nginx", "-p", lab.dir, "-c", "nginx.conf", "-e", "stderr")
    nginx.wait_for(lambda: len(children(nginx)) == 2, "its workers")
    workers = children(nginx)

    def assert_serves(requests: int) -> None:
        for number in range(requests):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
            connection.request("GET", f"/{number}")
            assert connection.getresponse().read().decode() == f"you asked for /{number}"
            connection.close()

    assert_serves(50)
    watch = lab.attach(nginx.pid, "--follow-forks")
    for pid in workers:
        wait_for_probes(watch, pid)
    assert_serves(300)
    profiles = {profile["pid"]: profile for profile in watch.stop().profiles}

    assert sorted(profiles) == sorted([nginx.pid, *workers])
    pools = 0
    for pid in workers:
        assert_whole_stacks(profiles[pid])
        assert changed_code(pid) == {}
        accepted = profiles[pid].stacks("ngx_event_accept")
        pools += sum(s["allocs"] for s in accepted if "ngx_create_pool" in functions(s))
    assert pools == 300  # one for each connection
    assert_serves(50)
    assert children(nginx) == workers
    assert not re.search("alert|crit|emerg", nginx.stderr)


def test_gunicorns_workers_share_their_python_lines(lab: Lab) -> None:
    port = free_port()
    example = ROOT / "examples/leaky_web.py"
    lab.env["PYTHONDONTWRITEBYTECODE"] = "1"
    # A sync worker that holds a request open takes no other.
    options = ("--chdir", example.parent, "--workers", 2, "--bind", f"127.0.0.1:{port}")
    master = lab.spawn("gunicorn", *options, "--preload", "leaky_web:app")
    master.wait_for(lambda: len(children(master)) == 2, "its workers")

    def ask_both() -> None:
        with socket.create_connection(("127.0.0.1", port)) as held:
            other = http.client.HTTPConnection("127.0.0.1", port)
            other.request("GET", "/")
            assert other.getresponse().read().startswith(b"<li>")
            held.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b"<li>" in held.makefile("rb").read()

    ask_both()
    watch = lab.attach(master.pid, "--follow-forks", "--merge")
    for worker in children(master):
        wait_for_probes(watch, worker)
    for _ in range(50):
        ask_both()
    profile = watch.stop().profile

    kept = profile.stack("Visit.__init__")
    frames = [frame for frame in kept["frames"] if frame.get("language") == "python"]
    source = example.read_text().splitlines()
    assert [(f["function"], source[f["line"] - 1].split()[0]) for f in frames[:3]] == [
        ("Visit.__init__", "self.excerpt"),
        ("remember", "VISITS[random.getrandbits(60)]"),
        ("show", "remember(page)"),
    ]
    assert (kept["live_blocks"], kept["live_bytes"]) == (100, 100 * sys.getsizeof("x" * 900))
    assert_whole_stacks(profile)
