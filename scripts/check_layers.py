"""Checks the structure of the code: check_layers.py ARCH OBJECT_FOLDER, from the top of the tree.

A file is NAME.c together with NAME.h. It uses another if it includes that, or refers to a symbol
that the other's object defines. A folder under arch/ counts as the folder of the same name.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Who may use whom, from the bottom up. Every folder may also use base and machine.
MAY_USE = {
    "base": "",
    "machine": "",
    "snapshot": "",
    "profile": "snapshot",
    "proc": "",
    "memory": "proc",
    "ptrace": "memory proc",
    "symbols": "proc snapshot",
    "unwind": "",
    "allocators": "snapshot symbols",
    "runtimes/hotspot": "snapshot symbols",
    "runtimes/v8": "symbols",
    "runtimes/python": "allocators snapshot symbols",
    "gate": "allocators memory proc ptrace runtimes/python symbols",
    "gate/inside": "gate",
    "walkers": "memory proc",
    "walkers/glibc": "walkers memory proc",
    "walkers/jemalloc": "walkers memory proc",
    "walkers/tcmalloc": "walkers memory proc",
    "walkers/mimalloc": "walkers memory proc",
    "walkers/pymalloc": "walkers memory proc",
    "heap": "memory proc walkers walkers/glibc walkers/jemalloc walkers/tcmalloc walkers/mimalloc "
    "walkers/pymalloc",
    "core": "memory proc ptrace snapshot symbols",
    "leaks": "allocators heap memory proc profile ptrace snapshot symbols walkers",
    "modules": "allocators memory proc runtimes/python symbols unwind",
    "types": "heap memory modules proc runtimes/python snapshot symbols",
    "look": "core heap leaks memory modules proc profile ptrace runtimes/python snapshot symbols "
    "types walkers",
    "assembly": "heap leaks modules profile runtimes/python snapshot symbols unwind",
    "collect": "allocators gate memory modules proc ptrace snapshot unwind",
    "collect/uprobes": "collect memory modules proc ptrace symbols",
    "collect/gate": "collect gate modules proc",
    "capture": "snapshot",
    "event_log": "assembly modules profile snapshot symbols",
    # No thread's folder may use another's.
    "engine/shared": "collect look memory modules proc profile ptrace runtimes/python snapshot "
    "symbols",
    "engine/drain": "engine/shared event_log leaks proc profile",
    "engine/resolver": "engine/shared allocators event_log gate modules proc profile "
    "memory runtimes/hotspot runtimes/python runtimes/v8 symbols unwind",
    "engine/control": "engine/shared assembly collect event_log heap leaks look memory modules "
    "proc profile ptrace snapshot",
    "engine/looker": "engine/shared look memory proc profile snapshot",
    "engine": "engine/shared engine/drain engine/resolver engine/control engine/looker assembly "
    "collect collect/uprobes collect/gate modules profile ptrace snapshot",
    "report": "snapshot",
    "report/text": "report snapshot",
    "report/views": "report report/text snapshot",
    "report/html": "report report/text report/views snapshot",
    "report/formats": "report report/text report/views report/html capture snapshot",
    "host": "proc profile snapshot",
    "top": "report report/text report/views report/formats snapshot",
    "top/host": "top host proc report report/text snapshot",
    "service": "report report/text report/views report/formats capture collect engine look memory "
    "proc profile snapshot",
    "cli": "report report/views report/formats capture collect collect/gate core engine event_log "
    "gate host leaks look memory modules proc profile ptrace service snapshot top top/host",
}

INCLUDE = re.compile(r'^\s*#\s*include\s*"(.*)"', re.M)
COMMENT = re.compile(r"/\*.*?\*/", re.S)
STRUCT = re.compile(r"\bstruct (\w+) \{")
MACHINE_DETAIL = re.compile(
    r"\w*(?:[xX]86|Zydis|ZYDIS|_ia32_|intrin\.h|cpuid|XSTATE|XSAVE)\w*"
    r"|\b(?:user_fpregs_struct|PTRACE_[GS]ETREGS|0xcc|0xCC|eflags|fs_base)\b"
    r"|\b(?:orig_|\w+_)?(?:r[abcd]x|r[sd]i|r[sbi]p|R[ABCD]X|R[SD]I|R[SBI]P)\b"
)

Uses = dict[str, set[str]]


def name_of(path: Path, arch: str) -> str:
    """As an #include spells it, less the ending."""
    return re.sub(rf"^.*?src/(arch/{arch}/)?", "", str(path.with_suffix("")))


def folder_of(name: str) -> str:
    return str(Path(name).parent)


def is_linked(path: Path) -> bool:
    """The gate's inside is built apart, to run in the target."""
    return path.suffix == ".c" and path.parent.name != "inside"


def read_uses(sources: list[Path], objects: Path, arch: str) -> Uses:
    uses: Uses = {name_of(path, arch): set() for path in sources}
    for path in sources:
        included = {name_of(Path(header), arch) for header in INCLUDE.findall(path.read_text())}
        uses[name_of(path, arch)] |= included & uses.keys()

    built = [objects / path.with_suffix(".o") for path in sources if is_linked(path)]
    listing = subprocess.check_output(
        ["nm", "--extern-only", "--portability", "--print-file-name", *built],
        text=True,
    )
    symbols = [line.split()[:3] for line in listing.splitlines()]
    homes = {symbol: name_of(Path(file), arch) for file, symbol, kind in symbols if kind != "U"}
    for file, symbol, _ in symbols:
        if symbol in homes:
            uses[name_of(Path(file), arch)].add(homes[symbol])
    return {name: used - {name} for name, used in uses.items()}


def forbidden_uses(uses: Uses) -> Iterator[str]:
    for name, used in sorted(uses.items()):
        folder = folder_of(name)
        if folder not in MAY_USE:
            yield f"{name}: add {folder} to the table in {sys.argv[0]}"
            continue
        allowed = {"base", "machine", folder, *MAY_USE[folder].split()}
        for other in sorted(used):
            if folder_of(other) not in allowed:
                yield f"{name} uses {other}, but {folder} may not use {folder_of(other)}"


def circles(uses: Uses) -> Iterator[str]:
    uses = {name: set(used) for name, used in uses.items()}
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " uses ".join(circle)
            uses[circle[0]].remove(circle[1])


def machine_details(paths: list[Path]) -> Iterator[str]:
    for path in paths:
        details = set(MACHINE_DETAIL.findall(COMMENT.sub("", path.read_text())))
        if details and "arch" not in path.parts:
            yield f"{path}: only a file under arch/ may have {', '.join(sorted(details))}"


def repeated_tags(paths: list[Path]) -> Iterator[str]:
    homes = defaultdict(list)
    for path in paths:
        for tag in STRUCT.findall(path.read_text()):
            homes[tag].append(str(path))
    for tag, files in sorted(homes.items()):
        if len(files) > 1:
            yield f"struct {tag} has more than one meaning: {', '.join(files)}"


def code_in(folder: str, arch: str) -> list[Path]:
    paths = sorted(Path(folder).rglob("*.[ch]"))
    return [path for path in paths if path.parts[1] != "arch" or path.parts[2] == arch]


def main(arch: str, objects: str) -> None:
    sources = code_in("src", arch)
    everything = sources + code_in("include", arch) + code_in("bpf", arch)
    uses = read_uses(sources, Path(objects), arch)
    table = {folder: set(used.split()) for folder, used in MAY_USE.items()}
    faults = [
        *circles(table),
        *forbidden_uses(uses),
        *circles(uses),
        *machine_details(everything),
        *repeated_tags(everything),
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
