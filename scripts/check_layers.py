"""Checks that a folder of src/ includes headers only from itself and the layers before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "base model proc symbols unwind allocators gate capture leaks store report engine service "
    "top cli"
).split()
INCLUDE = re.compile(r'\s*#\s*include\s*["<](?:\.\./)*(\w+)/')


def faults(path: Path, layer: str) -> Iterator[str]:
    if layer not in LAYERS:
        yield f"{path}: {layer} is not a layer; add it to {sys.argv[0]}"
        return
    later = LAYERS[LAYERS.index(layer) + 1 :]
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and include[1] in later:
            yield f"{path}:{number}: {layer} includes {include[1]}, which is a later layer"


def main(root: Path) -> None:
    paths = sorted(root.glob("*/**/*.[ch]"))
    found = [fault for path in paths for fault in faults(path, path.relative_to(root).parts[0])]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
