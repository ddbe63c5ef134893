"""The HTML page, in headless Chromium."""

from collections.abc import Iterator

import pytest
from selenium.webdriver import Keys

from harness import Lab, samples, wait_until, workload_path
from harness.browser import Browser
from harness.samples import AWKWARD_SHOWN, Sample

FLAME_ROW = 22
TITLES = "#stacks tr.stack button .bold"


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


def total(browser: Browser, metric: str) -> int:
    """A tile's figure in full."""
    return int(browser.find(f"#metric-{metric} strong").get_attribute("title").replace(",", ""))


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
        assert cells == sorted((stack[figure] for stack in profile["stacks"]), reverse=True)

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
    rows = len(["all stacks", "main"]) + 101

    def height() -> int:
        return int(browser.driver.execute_script(scroll, browser.find("#flame")))

    wait_until(lambda: height() == rows * FLAME_ROW, "the last row")


def test_search_adds_up_what_it_finds(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    browser.press("/", "KEEP")
    assert browser.each(TITLES) == ["keep", "keep_more"]
    assert browser.text("#matches").startswith("Found 390.6 KiB")
    browser.press("(")
    assert (browser.text("#matches"), browser.each(TITLES)) == ("Nothing found", [])


def test_the_table_sorts_and_opens_a_stack(browser: Browser, plain: Sample) -> None:
    browser.open(plain.file(".html"))
    browser.find("#sort-allocs").click()
    titles = browser.each(TITLES)
    assert titles[:3] == ["churn", "keep", "keep_more"]
    browser.find("#stacks tr.stack").click()
    frames = plain.result.profile.stack("churn")["frames"]
    shown = browser.each("tr.detail li")
    assert len(shown) == len(frames)
    assert shown[0] == f"churn blocks.c:{frames[0]['line']} · blocks"
    browser.find("#sort-allocs").click()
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


def test_awkward_names_stay_names(browser: Browser, lab: Lab) -> None:
    browser.open(samples.awkward(lab).file(".html"))
    assert browser.each(TITLES)[0] == AWKWARD_SHOWN
    assert AWKWARD_SHOWN in browser.text("#command")
    point_at_allocators(browser, 0.1, click=True)
    browser.find("#stacks tr.stack").click()
    assert browser.each("tr.detail li")[0].startswith(AWKWARD_SHOWN)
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
    assert browser.each("#types td:first-child") == ["Stray"]
    assert browser.text("#held-matches") == "Nothing found"
    browser.find("#held-unzoom").click()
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
