"""Keeps memory through two extensions, on known lines."""

import importlib

from commands import serve

numpy = importlib.import_module("numpy")
etree = importlib.import_module("lxml.etree")
kept: list[object] = []


class Größe:
    def __init__(self) -> None:
        self.data = bytes(30_000)


def keep(count: int) -> None:
    for _ in range(count):
        kept.append(numpy.ones(50_000))
        kept.append(etree.fromstring("<a>" + "<b c='d'>%s</b>" % ("e" * 2000) * 50 + "</a>"))
        kept.append((lambda: Größe())())


serve({"keep": keep})
