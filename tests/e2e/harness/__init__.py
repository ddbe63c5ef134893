"""Starts programs, runs heapwatch on them and reads its reports. Tests begin with `Lab`."""

from harness.lab import Lab, Result, Watch
from harness.machine import BUILD, HEAPWATCH, ROOT, kernel_link_kinds, workload_path
from harness.process import Process, lighter, scaled, wait_until
from harness.report import Json, Profile, first_screen, functions, rows
from harness.workload import Ledger, Workload, last_ledger

__all__ = [
    "BUILD",
    "HEAPWATCH",
    "ROOT",
    "Json",
    "Lab",
    "Ledger",
    "Process",
    "Profile",
    "Result",
    "Watch",
    "Workload",
    "first_screen",
    "functions",
    "kernel_link_kinds",
    "last_ledger",
    "lighter",
    "rows",
    "scaled",
    "wait_until",
    "workload_path",
]
