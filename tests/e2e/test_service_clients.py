"""The daemon's control socket and HTTP server, with the clients that a fleet has."""

import contextlib
import grp
import gzip
import json
import re
import socket
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from harness import HEAPWATCH, ROOT, Lab, Workload, functions, pprof, scaled
from harness.process import PATIENCE_SECONDS
from harness.service import Service, private_copy, start_target, unused_port, watch_section
from test_top import Terminal

EXAMPLES = ROOT / "examples/service"
NOBODY = 65534


def profiled(lab: Lab, name: str = "app") -> tuple[Service, Workload]:
    """A target that holds 4800 bytes in `keep`, as HTTP has come to show."""
    target = start_target(lab, name)
    service = Service(lab, watch_section(lab), listen="127.0.0.1:0")
    service.wait_for_state("profiled", target.pid)
    target.step("keep 100 48")
    service.process.wait_for(lambda: 4800 in service.metrics().values(), "a snapshot")
    return service, target


def test_status_and_snapshot(lab: Lab) -> None:
    service, target = profiled(lab)
    status = service.ask("status").stdout
    assert re.search(rf"^app +{target.pid} +app +profiled .* 4\.7 KiB ", status, re.M), status

    target.step("keep_more 3 1000")
    text = service.ask("snapshot", "--watch", "APP", "--ignore", "^keep$", "-o", "now.hw").stdout
    assert "keep_more" in text and not re.search(r" keep +blocks", text)
    assert functions(service.saved(lab.dir / "now.hw")["stacks"][0])[0] == "keep_more"

    for words, status_code, cause in [
        (["snapshot", "--watch", "absent"], 1, "there is no [watch absent]"),
        (["snapshot", "-p", service.process.pid], 1, "no profile of process"),
        (["snapshot", "--watch", "a b"], 2, "not the name of a watch"),
        (["status", "-f", "folded"], 2, "choose text or json"),
        (["--top", "--inject"], 2, "--inject does not apply to the service"),
        (["top", "--no-service"], 2, "--no-service is for heapwatch top"),
        (["-p", target.pid], 2, "for asking the service"),
    ]:
        refused = service.ask(*words)  # type: ignore[misc]
        assert (refused.wait(), str(cause) in refused.stderr) == (status_code, True), words

    service.stop()
    assert "no service answers at" in service.ask("status").stderr


def test_top_starts_at_the_process_list(lab: Lab) -> None:
    service, target = profiled(lab)
    terminal = Terminal(lab)
    terminal.type(f"{HEAPWATCH} --top -i 100ms --socket {service.socket}")
    terminal.expect(rf"(?s)PID +PROCESS.*{target.pid} +app +4\.7 KiB")
    lab.adopt(terminal.heapwatch_pid())
    newcomer = start_target(lab)
    terminal.expect(rf"{newcomer.pid} +app")

    terminal.press("Enter")
    terminal.expect(r"1 +4\.7 KiB .* keep ")
    terminal.press("m")
    terminal.expect_gone(r"1 +4\.7 KiB .* keep ")
    target.step("keep 1 100")
    terminal.expect(r"\+100 B .* keep ")
    service.stop()
    terminal.expect("heapwatch: (no service answers|the service hung up)")


def test_only_root_and_the_group_are_answered(lab: Lab) -> None:
    group = grp.getgrnam("daemon")
    service = Service(lab, program=private_copy(lab, HEAPWATCH, "heapwatch"), group=group.gr_name)

    def ask_as(gid: int, *others: int) -> str:
        asked = service.ask("status", user=NOBODY, group=gid, extra_groups=others)
        return asked.stdout + asked.stderr

    assert "Nothing is watched" in ask_as(group.gr_gid)
    assert "Nothing is watched" in ask_as(NOBODY, group.gr_gid)
    assert ask_as(NOBODY).startswith("heapwatch: the service answers only root and the group daemon")


def dial(service: Service, http: bool) -> socket.socket:
    client = service.lab.enter_context(socket.socket(socket.AF_INET if http else socket.AF_UNIX))
    client.settimeout(scaled(PATIENCE_SECONDS))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.connect(("127.0.0.1", service.port) if http else str(service.socket))
    return client


def test_slow_clients_stop_nothing_and_are_hung_up_on(lab: Lab) -> None:
    # Its command line makes a reply too long for a socket's buffer.
    wordy = lab.spawn(private_copy(lab, Path("/bin/sleep"), "app-sleep"), *["0" * 99 + "1"] * 5000)
    service, target = profiled(lab)
    service.wait_for_state("profiled", wordy.pid)
    assert len(service.ask("snapshot", "-f", "capture").stdout) > 400_000
    dial(service, http=False).sendall(b"snapshot\n")
    dial(service, http=True).sendall(b"GET /report.json HTTP/1.0\r\n\r\n")
    silent = dial(service, http=False)
    dripping = dial(service, http=True)
    dripping.sendall(b"GET /metrics HTTP/1.0\r\nX: ")

    ledger = target.step("keep 100 48")
    service.profile(target.pid).assert_totals_match(ledger)
    service.process.wait_for(lambda: 9600 in service.metrics().values(), "a later snapshot")

    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        for _ in range(int(10 * scaled(PATIENCE_SECONDS))):
            dripping.sendall(b"x")
            time.sleep(0.1)
    assert silent.recv(100) == b""
    service.stop()


def test_requests_and_connections_are_limited(lab: Lab) -> None:
    service = Service(lab, listen="127.0.0.1:0")
    for request, cause in (b"x" * 5000, b"under 256 bytes"), (b"dance\n", b"unknown request"):
        client = dial(service, http=False)
        client.sendall(request)
        assert cause in client.recv(1000)
        # Its place is free once it is hung up on.
        with contextlib.suppress(ConnectionResetError):
            while client.recv(1000):
                pass
    assert service.get("/" + "x" * 20_000)[0] == 414

    idle = service.descriptors()
    waiting = [dial(service, http) for http in [True] * 50 + [False] * 16]
    assert "has 16 clients already" in service.ask("status").stderr
    assert service.descriptors() <= idle + 32 + 16 + 2
    for client in waiting:
        client.close()
    assert service.get("/")[0] == 200
    service.process.wait_for(lambda: service.ask("status").wait() == 0, "room for a client")


def test_routes_and_awkward_names(lab: Lab) -> None:
    name = 'app"<b>\\\n\x1b'
    service, target = profiled(lab, name)
    index = service.get("/")[1].decode()
    assert "app&quot;&lt;b&gt;" in index and "<b>" not in index
    assert "\x1b" not in service.ask("status").stdout + service.process.stderr
    check = lab.spawn("promtool", "check", "metrics")
    check.send(service.get("/metrics")[1].decode().rstrip())
    check.close_stdin()
    assert check.wait() == 0, check.stderr

    [process] = json.loads(service.get(f"/report.json?pid={target.pid}")[1])["processes"]
    assert (process["comm"], process["totals"]["live_bytes"]) == (name, 4800)
    for link in re.findall('href="(.*?)"', index):
        assert service.get(f"/{link}")[0] == 200, link

    target.finish()
    report = service.wait_for_report(target.pid)
    assert f'href="reports/{report.name}"' in service.get("/")[1].decode()
    assert service.get(f"/reports/{report.name}") == (200, report.read_bytes())
    assert service.metrics()['ended_total{watch="app",reason="exited"}'] == 1
    assert not [series for series in service.metrics() if "pid=" in series]

    assert service.get("/debug/pprof/allocs?watch=app")[0] == 200
    assert service.get("/report.json?pid=abc")[0] == 400
    assert service.get("/metrics", "POST")[0] == 405
    for path in (
        "/debug/pprof/profile",
        "/debug/pprof/heap?watch=absent",
        f"/report.json?pid={service.process.pid}",
        f"/reports/{report.stem}.hw",
        "/reports/../heapwatch.conf",
    ):
        assert service.get(path)[0] == 404, path


def test_there_is_no_http_unless_configured(lab: Lab) -> None:
    service = Service(lab)
    descriptors = lab.run("ls", "-l", f"/proc/{service.process.pid}/fd").stdout
    assert descriptors.count("socket:") == 1


def test_a_reload_moves_http_or_leaves_it_serving(lab: Lab) -> None:
    # The kernel takes these two for one address.
    port = unused_port()
    service = Service(lab, listen=f"[::ffff:127.0.0.1]:{port}")
    service.configure(listen=f"127.0.0.1:{port}")
    assert "reloaded" in service.reload()

    taken = lab.enter_context(socket.create_server(("127.0.0.1", 0)))
    service.configure(listen=f"127.0.0.1:{taken.getsockname()[1]}")
    assert "Address already in use" in service.reload()
    assert (service.port, service.get("/")[0]) == (port, 200)

    service.configure(listen="Off")
    assert "reloaded" in service.reload()
    with pytest.raises(ConnectionRefusedError):
        service.get("/")


def test_go_tool_pprof_reads_the_url(lab: Lab) -> None:
    service, target = profiled(lab)
    target.step("churn 10 1000")
    service.process.wait_for(lambda: 14800 in service.metrics().values(), "a later snapshot")

    def top(path: str) -> str:
        url = f"http://127.0.0.1:{service.port}/debug/pprof/{path}"
        pprof = lab.run("go", "tool", "pprof", "-top", "-unit=B", url)
        assert pprof.wait() == 0, pprof.stderr
        return pprof.stdout

    assert re.search(r"(?s)Type: inuse_space.*\n +4800B +100% .* keep\n", top("heap"))
    assert re.search(r"(?s)Type: alloc_space.*\n +10000B .* churn\n", top(f"allocs?pid={target.pid}"))


@pytest.mark.parametrize("route", ["heap", "allocs"])
def test_profiles_keep_the_rules_of_parca(lab: Lab, route: str) -> None:
    """Those of its ValidatePprofProfile; and it takes a profile with a duration for a rate."""
    service, _ = profiled(lab)
    profile = pprof.fields(gzip.decompress(service.get(f"/debug/pprof/{route}")[1]))
    types, samples, mappings, locations, functions_ = (
        [pprof.fields(message) for message in profile[number]] for number in range(1, 6)
    )
    strings = profile[6]

    assert not profile[pprof.DURATION] and strings[0] == b"" and len(mappings) > 1 and samples
    for table in mappings, locations, functions_:
        assert [row[1] for row in table] == [[id] for id in range(1, len(table) + 1)]
    assert all(index < len(strings) for row in mappings for index in row[5] + row[6])
    assert all(index < len(strings) for row in functions_ for index in row[2] + row[3] + row[4])
    for location in locations:
        assert 1 <= location[2][0] <= len(mappings)
        assert all(1 <= pprof.fields(line)[1][0] <= len(functions_) for line in location[4])
    for sample in samples:
        assert all(1 <= id <= len(locations) for id in pprof.numbers(sample[1]))
        assert len(pprof.numbers(sample[2])) == len(types)
        for label in map(pprof.fields, sample[3]):
            assert 0 < label[1][0] < len(strings) and label[2][0] < len(strings)


def test_prometheus_scrapes_it_with_the_example_configuration(lab: Lab) -> None:
    service, target = profiled(lab)
    example = (EXAMPLES / "prometheus.yml").read_text()
    (lab.dir / "prometheus.yml").write_text(
        example.replace(":9464", f":{service.port}").replace("30s", "200ms")
    )
    (lab.dir / "alerts.yml").symlink_to(EXAMPLES / "alerts.yml")
    address = f"127.0.0.1:{unused_port()}"
    prometheus = lab.spawn(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    )
    prometheus.wait_for_stderr("Server is ready")

    def query(expression: str) -> list[str]:
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return [series["value"][1] for series in json.load(response)["data"]["result"]]

    labels = f'{{watch="app",comm="app",pid="{target.pid}"}}'
    assert prometheus.wait_for(lambda: query(f"heapwatch_live_bytes{labels}"), "a scrape") == ["4800"]
    assert query(f"heapwatch_allocs_total{labels}") == ["100"]
    assert query(f"heapwatch_dropped_events_total{labels}") == ["0"]
    for name in re.findall(r"heapwatch_\w+", (EXAMPLES / "alerts.yml").read_text()):
        assert f"# TYPE {name} " in service.get("/metrics")[1].decode()


@pytest.mark.unprivileged
def test_promtool_accepts_the_examples_and_the_alerts_fire(lab: Lab) -> None:
    for words in (
        ("check", "config", EXAMPLES / "prometheus.yml"),
        ("test", "rules", ROOT / "tests/e2e/alerts_test.yml"),
    ):
        promtool = lab.run("promtool", *words)
        assert promtool.wait() == 0, promtool.stdout + promtool.stderr
