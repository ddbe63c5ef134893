"""The HTML page, in headless Chromium."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pytest
from selenium.webdriver import Keys

from harness import HEAPWATCH, Lab, rows, samples, wait_until, workload_path
from harness.browser import Browser
from harness.samples import AWKWARD_SHOWN, Sample
from harness.saved import sql

FLAME_ROW = 22
TITLES = "#stacks tr.stack button .bold"
FUNCTIONS = "#functions button .bold"
PHONE = (390, 844)


@pytest.fixture(scope="module")
def chromium() -> Iterator[Browser]:
    with Browser() as opened:
        yield opened


@pytest.fixture
def browser(chromium: Browser) -> Iterator[Browser]:
    yield chromium
    assert chromium.console() == []


@pytest.fixture(scope="module")
def plain() -> Iterator[Sample]:
    with Lab() as lab:
        yield samples.plain(lab)


class Made:
    """Reports of tests/workloads/tools/made_run.c."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        assert lab.run(workload_path("made_run"), "made.hw").wait() == 0
        for variant in ("scanned", "grouped"):
            assert lab.run(workload_path("made_run"), f"{variant}.hw", variant).wait() == 0
        self.page, self.text = self.report("made.hw")

    def report(self, *args: str) -> tuple[Path, str]:
        page = self.lab.dir / f"page{len(self.lab.processes)}.html"
        run = self.lab.run(HEAPWATCH, "report", *args, "-o", page)
        assert run.wait() == 0, run.stderr
        return page, run.stdout


@pytest.fixture(scope="module")
def made() -> Iterator[Made]:
    with Lab() as lab:
        yield Made(lab)


def total(browser: Browser, metric: str) -> int:
    """A tile's figure in full."""
    return int(browser.find(f"#metric-{metric} strong").get_attribute("title").replace(",", ""))


def reload(browser: Browser) -> None:
    browser.driver.refresh()
    browser.wait_until_drawn()


def view_of(browser: Browser) -> list[str]:
    return [
        *browser.each("#moment, #stacks-count, #matches, tr.detail li, th[aria-sort]"),
        *browser.each("#metrics :checked + span, #stacks tr.stack, #types td:first-child"),
        *browser.each("input[type=search]", "value"),
    ]


def point_at_allocators(browser: Browser, x: float, click: bool = False) -> None:
    if not browser.find("#invert").is_selected():
        browser.find("#invert").click()
    browser.point("#flame-canvas", x, FLAME_ROW * 3 // 2, click)


def test_its_figures_are_the_jsons(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    profile = plain.result.profile
    figures = {
        "live": "live_bytes",
        "peak": "peak_bytes",
        "allocs": "allocs",
        "allocated": "alloc_bytes",
        "temporary": "temporary",
    }
    for metric, figure in figures.items():
        assert total(browser, metric) == profile["totals"][figure]
        browser.find(f"#metric-{metric}").click()
        cells = [int(cell.replace(",", "")) for cell in browser.each("#stacks .metered", "title")]
        assert cells == sorted(filter(None, (s[figure] for s in profile["stacks"])), reverse=True)

    sizes = [f"{size['allocs']:,}" for size in profile["size_classes"] if size["allocs"]]
    assert browser.each("#sizes td:nth-child(3)") == sizes
    assert browser.each("#threads td")[:2] == [str(profile["pid"]), "blocks"]
    assert browser.driver.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_click_zooms_and_the_table_follows(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    point_at_allocators(browser, 0.85)
    assert browser.text("#tip").startswith("keep_more\n97.7 KiB")
    point_at_allocators(browser, 0.85, click=True)
    assert browser.each(TITLES) == ["keep_more"]
    browser.find("#unzoom").click()
    assert browser.each(TITLES)[:2] == ["keep", "keep_more"]

    browser.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert browser.each(TITLES) == ["keep"]


def test_deep_stacks_appear_as_the_graph_is_scrolled(browser: Browser, lab: Lab) -> None:
    source = "#include <stdlib.h>\nvoid *down(int n) { return n ? down(n - 1) : malloc(99); }"
    (lab.dir / "deep.c").write_text(f"{source} int main(void) {{ return !down(100); }}")
    assert lab.run("gcc", "deep.c", "-o", "deep").wait() == 0
    browser.open(samples.launch(lab, "deep", ["./deep"]).file(".html"))
    scroll = "arguments[0].scrollTop = 1e6; return arguments[0].scrollHeight"
    depth = len(["all stacks", "main"]) + 101

    def height() -> int:
        return int(browser.driver.execute_script(scroll, browser.find("#flame")))

    wait_until(lambda: height() == depth * FLAME_ROW, "the last row")


def test_search_adds_up_what_it_finds(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    browser.press("/", "KEEP")
    assert browser.each(TITLES) == ["keep", "keep_more"]
    assert browser.text("#matches").startswith("Found 390.6 KiB")
    browser.press("(")
    assert (browser.text("#matches"), browser.each(TITLES)) == ("Nothing found", [])


def test_the_table_sorts_and_opens_a_stack(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    browser.find("#metric-allocated").click()
    browser.find("#stacks-by-allocs").click()
    titles = browser.each(TITLES)
    assert titles[:3] == ["churn", "keep", "keep_more"]
    browser.find("#stacks tr.stack").click()
    frames = plain.result.profile.stack("churn")["frames"]
    shown = browser.each("tr.detail li")
    assert len(shown) == len(frames)
    assert shown[0] == f"churn blocks.c:{frames[0]['line']} · blocks"
    browser.find("#stacks-by-allocs").click()
    assert browser.each(TITLES)[-1] == "churn"


def test_it_follows_the_theme_and_can_change_it(browser: Browser, plain: Sample) -> None:
    def background() -> str:
        return str(browser.find("body").value_of_css_property("background-color"))

    browser.open(plain.file(".html"), "light")
    light = background()
    browser.open(plain.file(".html"), "dark")
    assert background() != light
    browser.find("#theme").click()
    assert background() == light


def test_the_timeline_chooses_the_moment(browser: Browser, lab: Lab) -> None:
    browser.open(samples.rise_and_fall(lab).file(".html"))
    assert total(browser, "live") == 100_000
    browser.point("#timeline", 0.06, 40, click=True)
    assert "the heap at" in browser.text("#moment")
    seen = set()
    while browser.find("#to-end").is_displayed():
        seen.add((total(browser, "live"), *browser.each("#stacks .metered", "title")))
        browser.press(Keys.RIGHT)
    assert (300_000, "300,000") in seen
    assert browser.each("#stacks .metered", "title") == ["100,000"]


def test_a_comparison_is_coloured_by_change(browser: Browser, lab: Lab) -> None:
    sample = samples.comparison(lab)
    browser.open(sample.file(".html"))
    assert total(browser, "live") == sample.result.profile["totals"]["live_bytes"] == 100_000
    assert browser.each("#stacks .metered.more") == ["+195.3 KiB"]
    assert browser.each("#stacks .metered.less") == ["-97.7 KiB"]
    assert browser.text("#sides") == "Changes from base.hw to new.hw"
    assert browser.text("#summary p").startswith("Largest gain: #1 keep, blocks.c:")
    browser.find("#stacks-by-live").click()
    assert browser.each(TITLES) == ["keep", "keep_more"]
    browser.find("#stacks-by-live").click()
    assert browser.each(TITLES) == ["keep_more", "keep"]

    browser.find("#invert").click()
    red, _, blue = browser.pixel("#flame-canvas", 0.4, FLAME_ROW + 2)
    assert red > blue + 20
    red, _, blue = browser.pixel("#flame-canvas", 0.9, FLAME_ROW + 2)
    assert blue > red + 20


def test_each_process_can_be_chosen(browser: Browser, lab: Lab) -> None:
    sample = samples.several(lab)
    browser.open(sample.file(".html"))
    assert len(browser.each("#process option")) == len(sample.result.profiles)
    assert browser.each(TITLES)[0] == "keep_more"
    browser.find("#process option:nth-child(2)").click()
    [smaller] = [profile for profile in sample.result.profiles if profile.stacks("keep")]
    assert browser.text("#name") == f"blocks ({smaller['pid']})"
    assert total(browser, "live") == smaller["totals"]["live_bytes"]
    reload(browser)
    assert browser.text("#name") == f"blocks ({smaller['pid']})"


def test_awkward_names_stay_names(browser: Browser, lab: Lab) -> None:
    browser.open(samples.awkward(lab).file(".html"))
    assert browser.each(TITLES)[0] == AWKWARD_SHOWN
    assert AWKWARD_SHOWN in browser.text("#command")
    point_at_allocators(browser, 0.1, click=True)
    browser.find("#stacks tr.stack").click()
    assert browser.each("tr.detail li")[0].startswith(AWKWARD_SHOWN)
    assert AWKWARD_SHOWN in browser.each(FUNCTIONS)
    assert (browser.each("img"), len(browser.each("script"))) == ([], 2)


def test_estimates_are_marked(browser: Browser, lab: Lab) -> None:
    browser.open(samples.sampled(lab).file(".html"))
    assert "estimates" in browser.text("#summary")
    assert "±" in browser.text("#metric-live")
    figures = browser.each("#metric-live strong, #stacks .metered, #sizes .metered")
    assert len(figures) > 3 and all(figure.startswith("~") for figure in figures)
    assert browser.each("#metric-temporary") == []


def test_dropped_events_are_admitted(browser: Browser, lab: Lab) -> None:
    sample = samples.lossy(lab)
    browser.open(sample.file(".html"))
    assert "events dropped" in browser.text("#facts")
    for warning in sample.result.profile["quality"]["warnings"]:
        assert f"Warning: {warning}" in browser.each("#summary .callout")


def test_it_opens_on_leaks_and_names_holders(browser: Browser, lab: Lab) -> None:
    command = [workload_path("reach"), "lose", "fill 10 1000"]
    leaked = lab.launch(command, "--leaks", "-o", "leaks.html").profile["leak_scan"]["leaked"]
    browser.open(lab.dir / "leaks.html")
    assert total(browser, "leaked") == leaked["bytes"] + leaked["indirect_bytes"]
    assert browser.find("#metric-leaked input").is_selected()
    assert browser.each(TITLES)[:3] == ["lose_single", "lose_resized", "lose_list"]
    first_leak = r"Leaked from #1 lose_single, reach\.cc?:\d+"
    assert re.search(first_leak, browser.text("#summary"))
    assert "9 blocks leaked indirectly" in browser.text("#stacks")
    browser.find("#metric-live").click()
    assert "10 blocks held by the global cache" in browser.text("#stacks")


def test_a_look_alone_shows_the_account_the_holders_and_the_types(
    browser: Browser, lab: Lab
) -> None:
    sample = samples.inspected(lab, samples.office(lab).pid)
    browser.open(sample.file(".html"))
    assert browser.text("#account-title").startswith("Resident")
    assert browser.each("#account-parts > span")[0].startswith("Heap in use")
    assert "g_audit holds" in browser.text("#summary")
    assert not browser.find("#stacks").is_displayed()
    assert not browser.find("#metrics").is_displayed()

    types = sample.result.profile["contents"]["types"]
    sizes = [int(cell.replace(",", "")) for cell in browser.each("#types .metered", "title")]
    assert sizes[:3] == [each["bytes"] for each in types[:3]]
    browser.point("#held-flame-canvas", 0.1, FLAME_ROW * 3 // 2, click=True)
    browser.point("#held-flame-canvas", 0.9, FLAME_ROW * 3 // 2)
    assert browser.text("#tip").startswith("g_audit\n")
    browser.press("/", "stray")
    assert browser.each("#types td:first-child", "innerText") == ["Stray"]
    assert re.fullmatch(r"None here · \d paths? outside the zoom", browser.text("#held-matches"))
    browser.find("#held-matches .link").click()
    assert browser.text("#held-matches").startswith("Found 1.9 MiB")


def test_an_attach_shows_its_stacks_and_the_whole_heap(browser: Browser, lab: Lab) -> None:
    target = samples.office(lab)
    watch = lab.attach(target.pid, "-o", "attach.html")
    target.step("order 500")
    watch.stop()
    browser.open(lab.dir / "attach.html")
    assert browser.each(TITLES)[0] == "add_orders"
    assert browser.text("#account-title").startswith("Resident")
    assert browser.each("#types th")[-1] == "Probably from"
    assert any("Order" in row and "add_orders" in row for row in browser.each("#types tr"))


def test_the_first_screen_answers(browser: Browser, made: Made) -> None:
    browser.open(made.page, size=(1280, 720))
    assert browser.text("#account-title") == "Resident 1.4 GiB, +64 MiB/h"
    lines = browser.each("#summary p")
    assert lines[0].startswith("Growing: #1 add_audit, orders.cc:18, +31 MiB/h (48% of it)")
    [step] = [line for line in lines if line.startswith("Next:")]
    assert step.replace("What holds what", "--view holders") in " ".join(made.text.split())
    assert browser.find("#summary .is-step").rect["y"] < 700
    assert browser.text("#metric-live span") == "Live since the attach"

    assert browser.each(TITLES)[:3] == ["add_audit", "enqueue", "cache_put"]
    assert "parse" not in browser.each(TITLES)
    assert browser.each("#stacks .remark") == [
        "100 in, 90 out a second",
        "100 in, 100 out a second",
        "No verdict: it rises, but unevenly or ever more slowly",
    ]
    browser.click("#summary .is-step .link", "What holds what")
    top = "return arguments[0].getBoundingClientRect().top"
    assert 0 < browser.driver.execute_script(top, browser.find("#held-flame")) < 720
    browser.click("#summary .link", "#2 enqueue")
    assert browser.each("tr.detail li")[0] == "enqueue queue.cc:31 · svc"


def test_one_cause_has_its_stacks_under_their_caller(browser: Browser, made: Made) -> None:
    page, text = made.report("grouped.hw")
    browser.open(page, size=PHONE)
    assert "Growing: #1-3 prepare, plan.cc:30, +54 MiB/h" in text
    browser.click("#summary .link", "#1-3 prepare")
    heading, first, *_ = browser.each("#stacks tbody tr")
    assert heading == "prepare plan.cc:30 leads to these 3 stacks: 900.0 KiB, +54 MiB/h"
    assert first.startswith("1copy_tree plan.cc:5 via operator new")
    assert browser.each("tr.stack.grouped td:first-child") == ["1", "2", "3"]
    browser.press("/", "copy_t")
    assert (len(browser.each(TITLES)), browser.each("tr.grouped")) == (2, [])


def test_mappings_and_first_touches_are_shown_apart(browser: Browser, made: Made) -> None:
    def listed() -> list[list[str]]:
        lines = browser.each("#stacks tr.stack", "innerText")
        return [re.split(r"\s*[\t\n]\s*", line) for line in lines]

    browser.open(made.page)
    assert total(browser, "growth") == (31 + 20 + 8) << 20
    assert browser.text("#metric-mapped") == "Mapped\n88.0 MiB\n3.0 MiB resident"
    browser.click("#summary .link", "open_ring")
    growing, idle = listed()
    assert growing[3:] == ["Kind: memfd", "24.0 MiB", "3.0 MiB", "3", "+8.0 MiB/h"]
    assert idle[3:6] == ["Kind: anonymous", "64.0 MiB", "0 B"]
    browser.find("#metric-touched").click()
    [touch] = listed()
    assert touch[:2] + touch[3:4] + touch[-1:] == ["T1", "fill table.cc:40", "6.0 MiB", "+5.0 MiB/h"]


def test_numbers_and_rounding_are_the_text_reports(browser: Browser, made: Made) -> None:
    browser.open(made.page)
    assert "1.2 KiB" in browser.each("#stacks .metered")
    numbers = browser.each("#stacks tr.stack td:first-child")
    for number, amount in zip(numbers, browser.each("#stacks .metered"), strict=True):
        assert f" {amount} " in rows(made.text)[int(number)]

    # That view has no numbers, but an order.
    text = made.report("made.hw", "--view", "functions", "-n", "0")[1].partition("FUNCTION\n")[2]
    listed = [re.split(r" {2,}", line.strip()) for line in text.splitlines() if "%" in line]
    listed = [row for row in listed if row[2] != "0 B"]
    shown = [row.split("\t") for row in browser.each("#functions tbody tr", "innerText")]
    assert [row[2:] for row in shown] == [row[:4] for row in listed]
    for name, row in zip(browser.each(FUNCTIONS), listed):
        assert row[4].strip(".") in name
    browser.click(FUNCTIONS, "load")
    assert browser.each(TITLES) == ["load"]

    page, text = made.report("scanned.hw")
    browser.open(page)
    assert browser.each("#stacks tr.stack td:first-child") == ["1"]
    assert "200.0 KiB" in rows(text)[1]
    browser.click("#summary .link", "#1 orders::storage::ReplicatedWriteAheadJournal::append_pend")
    assert len(browser.each("tr.detail")) == 1


def test_the_address_keeps_the_view(browser: Browser, made: Made) -> None:
    browser.open(made.page)
    first = view_of(browser)
    browser.find("#metric-allocated").click()
    second = view_of(browser)
    browser.press("/", "serve")
    browser.driver.back()
    wait_until(lambda: view_of(browser) == second, "the view before the search")
    browser.driver.back()
    wait_until(lambda: view_of(browser) == first, "the first view")

    browser.find("#metric-allocs").click()
    browser.point("#timeline", 0.66, 40, click=True)
    point_at_allocators(browser, 0.1, click=True)
    browser.find("#search").send_keys("cache.cc")
    browser.find("#stacks tr.stack").click()
    browser.find("#types-by-name").click()
    browser.find("#held-search").send_keys("g_orders")
    chosen = view_of(browser)
    assert "1 stack through cache_put with “cache.cc”" in chosen and "heap at 40s" in chosen[0]
    browser.open(made.page, view=browser.driver.current_url.partition("#")[2])
    assert view_of(browser) == chosen


def test_a_strange_address_changes_nothing_and_stays_text(browser: Browser, made: Made) -> None:
    browser.open(made.page)
    first = view_of(browser)
    keys = "pid at metric invert zoom stack stacks types held-zoom __proto__".split()
    for value in ("__proto__", "M9", "%", "-", "<b>"):
        browser.driver.get(f"{made.page.as_uri()}#" + "&".join(f"{key}={value}" for key in keys))
        assert view_of(browser) == first
    markup = "<img src=x>"
    browser.open(made.page, view=f"search={quote(markup)}&at=1e300&zoom=99999.1&stack=99")
    assert browser.text("#stacks-count") == f"0 stacks with “{markup}”"
    assert browser.each("img") == []


def test_a_stack_can_be_copied(browser: Browser, made: Made) -> None:
    browser.open(made.page, view="stack=2")
    browser.find("tr.detail button").click()
    assert browser.text("tr.detail button") == "Copied"
    keep_pasted = "document.onpaste = e => self.pasted = e.clipboardData.getData('text')"
    browser.driver.execute_script(keep_pasted)
    browser.press("/")
    browser.paste()
    read_pasted = "return self.pasted ?? ''"
    pasted = wait_until(lambda: str(browser.driver.execute_script(read_pasted)), "the paste")
    heading, *frames = pasted.splitlines()
    assert heading.startswith("orders (4242) at 60s: Live 600.0 KiB")
    assert [frame.split()[:2] for frame in frames] == [
        ["enqueue", "queue.cc:31"],
        ["serve", "server.cc:88"],
        ["main", "main.cc:12"],
    ]


def test_a_moment_replaces_the_peak(browser: Browser, made: Made) -> None:
    browser.open(made.page, view="metric=peak")
    assert "at its peak" in browser.text("#moment")
    browser.point("#timeline", 0.3, 40)
    assert "A click shows the snapshot at 20s" in browser.text("#tip")
    browser.point("#timeline", 0.3, 40, click=True)
    assert "the heap at 20s" in browser.text("#moment")
    assert browser.find("#metric-live input").is_selected()
    assert browser.each("#stacks .metered")[0] == "4.0 MiB"


def test_a_short_run_has_several_snapshots(browser: Browser, lab: Lab) -> None:
    watch = lab.attach(lab.workload("blocks").pid, "--no-inspect", "-o", "a.hw", "-o", "a.html")
    watch.process.wait_for((lab.dir / "a.hw").exists, "the capture")
    query = "SELECT time_ns FROM snapshots WHERE id = 2"
    watch.process.wait_for(lambda: sql(lab, lab.dir / "a.hw", query), "a second snapshot")
    watch.stop()
    # Each interval prints a brief, so some snapshot is of neither an interval nor an end.
    briefs = len(re.findall(r"^\[\d", watch.process.stdout, re.M))
    browser.open(lab.dir / "a.html")
    assert len(browser.each("#timeline circle")) > 2 + briefs


def test_a_search_leads_to_what_the_view_hides(browser: Browser, made: Made) -> None:
    browser.open(made.page, view="search=parse")
    assert browser.text("#matches") == "None here · 1 stack under Allocations"
    assert browser.each(TITLES) == []
    browser.find("#matches .link").click()
    assert browser.text("#matches").endswith("in 1 stack")
    assert browser.each(TITLES) == ["parse"]

    browser.press("/", Keys.ESCAPE)
    point_at_allocators(browser, 0.1, click=True)
    browser.press("/", "enqueue")
    assert browser.text("#matches") == "None here · 1 stack outside the zoom"
    browser.find("#matches .link").click()
    assert browser.each(TITLES) == ["enqueue"]


def test_since_leads_with_the_largest_gain(browser: Browser, made: Made) -> None:
    browser.open(made.report("made.hw", "--since", "20s")[0])
    assert browser.text("#sides") == "Changes from 20s to 60s in made.hw"
    assert browser.text("#summary p").startswith("Largest gain: #2 ")
    assert "cache_put" not in browser.text("#summary p")


def test_tiles_follow_the_filter_and_the_scan(browser: Browser, made: Made) -> None:
    browser.open(made.report("scanned.hw", "--focus", "enqueue|Journal")[0])
    assert (total(browser, "live"), total(browser, "allocs")) == ((600 + 3072) * 1024, 630)
    assert total(browser, "leaked") == 200 * 1024
    browser.point("#timeline", 0.3, 40, click=True)
    assert browser.text("#metric-leaked") == "Leaked\n–\nbefore the scan"
    assert "Leaked" not in browser.each("#stacks th")
    assert total(browser, "live") == (200 + 1024) * 1024


def test_types_can_be_sorted(browser: Browser, made: Made) -> None:
    browser.open(made.page)
    browser.find("#types-by-blocks").click()
    blocks = [int(cell.replace(",", "")) for cell in browser.each("#types td:nth-child(3)")]
    assert blocks == sorted(blocks, reverse=True)
    browser.find("#types-by-name").click()
    browser.find("#types-by-name").click()
    names = browser.each("#types td:first-child", "title")
    assert len(names) > 2 and names == sorted(names, reverse=True)


def test_nothing_is_cut_off_on_a_phone(browser: Browser, made: Made) -> None:
    cut_off = """return [...document.querySelectorAll('html, .scroll, td, td > *, .tile, .card')]
        .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent.slice(0, 80))"""
    browser.open(made.page, size=PHONE, view="metric=allocated&stack=4")
    assert browser.driver.execute_script(cut_off) == []
    assert browser.text("#stacks th[aria-sort]") == "Allocated"
    assert "replicated_write_ahead_journal.cc:1234" in browser.text("tr.opened")
    browser.find("#metric-touched").click()
    assert browser.text("#stacks").count("+5.0 MiB/h") == 1


def test_the_page_follows_the_keyboard(browser: Browser, made: Made) -> None:
    browser.open(made.page, size=(800, 400))
    at_the_foot = "arguments[0].focus(); scrollBy(0, arguments[0].getBoundingClientRect().top - 390)"
    browser.driver.execute_script(at_the_foot, browser.find("#flame"))
    browser.press(*[Keys.DOWN] * 4)
    wait_until(lambda: browser.text("#tip").startswith("cache_put"), "the cursor's tip")
    top = browser.driver.execute_script("return flame.getBoundingClientRect().top")
    assert 0 < top + 3 * FLAME_ROW < 400 - FLAME_ROW

    browser.press(Keys.ENTER)
    assert browser.each(TITLES) == ["cache_put"]
    browser.find("#stacks-title").click()
    browser.press(Keys.ESCAPE)
    assert len(browser.each(TITLES)) > 1


def test_a_cut_file_says_so(browser: Browser, made: Made) -> None:
    whole = made.page.read_text()
    data = whole.rindex("<script")
    for length in (whole.index("<style>") + 99, data - 99, data, data + 500, len(whole) - 40):
        cut = made.lab.dir / f"cut{length}.html"
        cut.write_text(whole[:length])
        browser.load(cut.as_uri())
        wait_until(lambda: "damaged" in browser.text("body"), "word of the damage")
        # The policy knows the style by its hash, and so refuses half of it.
        assert all("inline style" in message for message in browser.console())
