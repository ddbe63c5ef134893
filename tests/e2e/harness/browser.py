"""Headless Chromium, on a page that heapwatch wrote."""

import os
import shutil
from pathlib import Path
from typing import Any

from selenium.webdriver import ActionChains, Chrome, ChromeOptions, Keys
from selenium.webdriver.chrome.service import Service

from harness.process import wait_until

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --disable-smooth-scrolling"
).split()
WINDOW = (1400, 1800)


def program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is not installed; run scripts/packages.sh install check"
    return path


class Browser:
    def __init__(self) -> None:
        options: Any = ChromeOptions
        options = options()
        options.binary_location = program("chromium")
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver: Any = Chrome(service=Service(program("chromedriver")), options=options)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def load(self, url: str, scheme: str = "light", size: tuple[int, int] = WINDOW) -> None:
        """Anew, even if only what follows "#" differs."""
        window = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", window)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [preference]})
        if "#" in url:
            self.driver.get("about:blank")
        self.driver.get(url)

    def open(
        self, page: Path, scheme: str = "light", size: tuple[int, int] = WINDOW, view: str = ""
    ) -> None:
        """Returns once the page has drawn itself. `view` follows "#" in its address."""
        self.load(page.as_uri() + (view and f"#{view}"), scheme, size)
        self.wait_until_drawn()

    def wait_until_drawn(self) -> None:
        def is_drawn() -> bool:
            assert self.console() == []
            return bool(self.find("#loading").get_property("hidden"))

        wait_until(is_drawn, "the page")

    def console(self) -> list[str]:
        """What was logged since the last call, breaches of the page's policy included."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def text(self, selector: str) -> str:
        return str(self.find(selector).text)

    def each(self, selector: str, member: str = "textContent") -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return list(self.driver.execute_script(script, selector, member))

    def click(self, selector: str, text: str) -> None:
        """The first such element that has the text."""
        has = [text in each for each in self.each(selector)]
        assert any(has), self.each(selector)
        self.driver.find_elements("css selector", selector)[has.index(True)].click()

    def pixel(self, canvas: str, x: float, y: int) -> list[int]:
        """Red, green and blue, at a share of the width and y pixels from the top."""
        script = """
            const [canvas, x, y] = arguments, copy = new OffscreenCanvas(1, 1).getContext('2d');
            copy.drawImage(canvas, -Math.round(x * canvas.width), -y);
            return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];"""
        return list(self.driver.execute_script(script, self.find(canvas), x, y))

    def _actions(self) -> Any:
        chains: Any = ActionChains
        return chains(self.driver, duration=0)

    def point(self, selector: str, x: float, y: int, click: bool = False) -> None:
        """At a share of the element's width, and y pixels from its top."""
        box = self.driver.execute_script(
            "arguments[0].scrollIntoView({block: 'nearest'});"
            "return arguments[0].getBoundingClientRect()",
            self.find(selector),
        )
        actions = self._actions()
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(int(box["left"] + x * box["width"]), int(box["top"] + y))
        if click:
            pointer.click()
        actions.perform()

    def press(self, *keys: str) -> None:
        """To whatever has the focus."""
        self._actions().send_keys(*keys).perform()

    def paste(self) -> None:
        self._actions().key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
