"""What the text report says of a look at a real process."""

import gzip
import re

from harness import HEAPWATCH, Lab, samples


def expect(text: str, pattern: str) -> None:
    assert re.search(pattern, text, re.M), f"no {pattern!r} in:\n{text}"


def test_the_first_screen_names_holders_and_types(lab: Lab) -> None:
    text = samples.inspected(lab, samples.office(lab).pid).result.stdout
    assert len(text.splitlines()) <= 24
    expect(text, r"^Resident \S+ MiB(, \S+)?:  heap in use \S+ MiB, free but kept")
    expect(text, r"^g_audit holds .*, mostly in .*std::string\.$")
    expect(text, r"^g_orders holds .*, mostly in .*Order\.$")
    expect(text, r"^No pointer was found to 1\.9 MiB, .*all Stray\. --leaks")
    expect(text, r" 6,000 +Order +g_orders$")
    assert not re.search("Live|probe|nreachable|secret", text)


def test_a_judged_look_names_what_is_lost(lab: Lab) -> None:
    text = samples.inspected(lab, samples.office(lab).pid, "--leaks").result.stdout
    expect(text, r"^Unreachable: 1\.9 MiB in \S+ blocks, .*all Stray\.$")
    expect(text, r" 1\.9 MiB +Stray +nothing$")


def test_free_memory_is_told_from_a_leak(lab: Lab) -> None:
    target = lab.workload("office")
    target.step("burst 2048")
    text = samples.inspected(lab, target.pid).result.stdout
    expect(text, r"^Resident .*, free but kept 3\d\.\d MiB")
    expect(text, r"^What is free but kept is no leak")
    expect(text, r"^malloc_trim\(0\) would return about 3\d\.\d MiB\.$")


def test_peeks_are_printed_and_reach_no_file(lab: Lab) -> None:
    sample = samples.inspected(lab, samples.office(lab).pid, "--peek")
    expect(sample.result.stdout, r'std::string +g_audit\n +"secret entry')
    for ending in (".txt", ".json", ".folded"):
        assert "secret" not in sample.file(ending).read_text()
    assert b"secret" not in gzip.decompress(sample.file(".pb.gz").read_bytes())
    assert b"secret" not in samples.page_data(sample)


def test_an_attach_tells_new_blocks_from_those_already_there(lab: Lab) -> None:
    target = samples.office(lab)
    watch = lab.attach(target.pid, "-o", "attach.hw")
    target.step("order 500")
    text = watch.stop().stdout
    expect(text, r"^Allocated since the attach:  live \S+ KiB in 1,000 blocks")
    expect(text, r"^Already there\n.* PROBABLY FROM$")
    expect(text, r" 6,000 .* Order +g_orders +add_orders, office\.cc:\d+$")
    assert "Live heap" not in text

    saved = lab.run(HEAPWATCH, "report", "attach.hw", "--view", "types")
    expect(saved.stdout, r" 6,500 .* Order +g_orders")
