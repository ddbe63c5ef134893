"""Verdicts on real processes that play shapes with a known truth."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from operator import itemgetter

from figures import print_table
from harness import BUILD, Lab, Profile
from harness.process import wait_until
from harness.report import Json

PLAYER = BUILD / "bench/play_shape"
SECONDS = 20
AT_ONCE = 16
RATE_TOLERANCE = 0.2
MODES: dict[str, list[str]] = {"exact": [], "sampled": ["--sample-bytes", "auto"], "--inject": ["--inject"]}
STARTS = ["launched", "late"]
TRUTHS = ["growing", "disguised", "level"]
VERDICTS = ["growing", "replacing", "steady", "churn", "shrinking", "unknown"]
NOT_LISTED: Json = {"trend": {"verdict": "unknown"}, "doubt": "not listed"}


@dataclass(frozen=True)
class Trial:
    seed: int
    shape: str
    start: str
    mode: str


@dataclass
class Finding:
    """What heapwatch said of one stack, beside the truth."""

    trial: Trial
    function: str
    truth: str
    falls: bool
    true_per_hour: float  # 0 if no one rate describes it
    verdict: str
    per_hour: float
    doubt: str

    @property
    def grows(self) -> bool:
        return self.truth != "level"

    @property
    def is_wrong(self) -> bool:
        return self.verdict != "unknown" and self.grows != (self.verdict == "growing")

    @property
    def is_right(self) -> bool:
        if self.is_wrong or self.verdict == "unknown":
            return False
        return self.verdict != "shrinking" or self.falls

    @property
    def has_rate(self) -> bool:
        return self.grows and self.is_right and self.true_per_hour != 0

    @property
    def is_rate_off(self) -> bool:
        return self.has_rate and abs(self.per_hour / self.true_per_hour - 1) > RATE_TOLERANCE

    def __str__(self) -> str:
        trial = self.trial
        said = f" at {self.per_hour / 3600:,.0f} B/s" if self.verdict == "growing" else ""
        rate = self.true_per_hour / 3600 if self.grows else 0
        return (
            f"{trial.mode}, {trial.shape}, seed {trial.seed}, {trial.start}: `{self.function}` is "
            f"{self.verdict}{said}{f' ({self.doubt})' if self.doubt else ''}, "
            f"truly {self.truth}{f' at {rate:,.0f} B/s' if rate else ''}"
        )


def play(trial: Trial) -> tuple[Profile, str]:
    """The report, and what the player printed."""
    command = [str(word) for word in (PLAYER, trial.shape, trial.seed, trial.start, SECONDS)]
    options = ["-q", "-d", str(SECONDS), *MODES[trial.mode]]
    with Lab() as lab:
        if trial.start == "late":
            player = lab.spawn(*command)
            player.wait_for_stdout("^ready")
            watch = lab.watch("-p", player.pid, *options, default_budget=True)
            player.send("go")
        else:
            watch = lab.watch(*options, "--", *command, default_budget=True)
            player = watch.process
        time.sleep(SECONDS)  # Polling would take the CPU that the other runs need.
        player.wait_for_stdout("^played")
        wait_until(lambda: watch.json_path.exists() or None, "the report")
        player.close_stdin()
        return watch.wait().profile, player.stdout


def judge(trial: Trial) -> list[Finding]:
    profile, output = play(trial)
    findings = []
    for part in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        # A buffer's first block comes from malloc, and so from a stack of its own.
        stacks = profile.stacks(part["function"])
        if not stacks and part["truth"] == "level":
            continue
        stack = max(stacks, key=itemgetter("allocs"), default=NOT_LISTED)
        findings.append(
            Finding(
                trial,
                part["function"],
                part["truth"],
                bool(part["falls"]),
                part["bytes_per_hour"],
                stack["trend"]["verdict"],
                stack["trend"].get("bytes_per_hour") or 0,
                stack.get("doubt") or "",
            )
        )
    return findings


def share(holds: list[bool]) -> str:
    return f"{sum(holds) / len(holds):.1%}" if holds else ""


def print_findings(findings: list[Finding]) -> None:
    rows = []
    for mode, truth in product(MODES, TRUTHS):
        group = [each for each in findings if (each.trial.mode, each.truth) == (mode, truth)]
        counts = Counter(each.verdict for each in group)
        rows.append(
            [
                mode,
                truth,
                *(counts[verdict] for verdict in VERDICTS),
                sum(each.is_wrong for each in group),
                share([each.is_right for each in group]),
                share([not each.is_rate_off for each in group if each.has_rate]),
            ]
        )
    print_table(["mode", "truth", *VERDICTS, "wrong", "right", "rates within 20%"], rows)

    lists = {
        "Wrong": [each for each in findings if each.is_wrong],
        "Growth not found": [
            each for each in findings if each.truth == "growing" and each.verdict == "unknown"
        ],
        "Rates over 20% off": [each for each in findings if each.is_rate_off],
    }
    for title, listed in lists.items():
        print(f"{title}: {len(listed)}\n", *(f"- {each}" for each in listed), "", sep="\n")


def verdicts(rounds: int) -> None:
    """Verdicts on shapes with a known truth"""
    known = subprocess.check_output([PLAYER], text=True).split()
    shapes = os.environ.get("HEAPWATCH_SHAPE", "").replace(",", " ").split() or known
    if unknown := set(shapes) - set(known):
        sys.exit(f"HEAPWATCH_SHAPE: no shape {min(unknown)}; there are {', '.join(known)}")
    trials = [Trial(*each) for each in product(range(1, rounds + 1), shapes, STARTS, MODES)]
    print(f"{len(trials)} runs of {SECONDS} s, {AT_ONCE} at a time. Figures count stacks.\n")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        print_findings([each for findings in pool.map(judge, trials) for each in findings])
