"""Opens the page in the Chromium and the Firefox that are on PATH, through their WebDriver programs."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import ElementNotInteractableException, NoSuchElementException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.running import eventually

PROGRAMS = {  # Each browser, and its driver. Selenium would download any that it is not given.
    "chromium": (shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")),
    "firefox": (shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")),
}
DESKTOP, PHONE = (1280, 900), (390, 800)
PATIENCE_S = 60

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # The browser's own errands stay on this machine too.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # Likewise.
    "network.proxy.type": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "layout.css.prefers-color-scheme.content-override": 0,  # Dark, so that the two browsers cover both themes.
}
# The page's content security policy turns a request to another host into such an event.
_NOTE_ERRORS = """() => {
  for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) {
    addEventListener(kind, ({ error, reason, blockedURI }) => {
      sessionStorage.errors = `${sessionStorage.errors ?? ""}${error ?? reason ?? blockedURI}\\n`;
    });
  }
}"""


class Browser:
    """Reads the current window as a person would: only what is visible counts."""

    def __init__(self, driver, downloads):
        self.driver, self._downloads = driver, downloads
        driver.script.add_preload_script(_NOTE_ERRORS)

    @contextlib.contextmanager
    def opened(self, url, size=DESKTOP):
        """Show the page in a new window, and afterwards check that it made no error."""
        driver, before = self.driver, self.driver.current_window_handle
        driver.switch_to.new_window("window")
        window = driver.current_window_handle
        try:
            self.resize(size)
            driver.get(url)
            yield self
            assert self.run("return sessionStorage.errors") is None
        finally:
            driver.switch_to.window(window)
            driver.close()
            driver.switch_to.window(before)

    def resize(self, size):
        viewport = dict(zip(("width", "height"), size, strict=True))
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def each(self, selector, expression):
        """Evaluate an expression for `it`, each visible match. That happens in one go, as the page keeps changing."""
        visible = "[...document.querySelectorAll(arguments[0])].filter((it) => it.checkVisibility())"
        return self.run(f"return {visible}.map((it) => {expression})", selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "it.innerText ?? it.textContent")]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def boxes(self, selector):
        return self.each(selector, "({ ...it.getBoundingClientRect().toJSON(), text: it.textContent })")

    def wait_for(self, selector, pattern=".", *, count=None):
        """Wait until the matches' text holds the pattern, or until there are so many of them."""

        def found():
            texts[:] = self.texts(selector)
            return re.search(pattern, " ".join(texts)) if count is None else len(texts) == count

        texts = []
        try:
            eventually(found, PATIENCE_S)
        except AssertionError:
            raise AssertionError(f"{selector} shows {texts}, not {pattern if count is None else count!r}") from None

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def choose(self, selector, value):
        def chosen():
            with contextlib.suppress(NoSuchElementException, ElementNotInteractableException):
                Select(self.find(selector)).select_by_value(value)
                return True

        eventually(chosen, PATIENCE_S)

    def download(self, selector):
        """Click, and return the name and the text of the file that is saved."""

        def finished():
            files = list(self._downloads.iterdir())
            return len(files) == 1 and files[0].suffix == ".csv" and files[0].stat().st_size and files[0]

        self.find(selector).click()
        file = eventually(finished, PATIENCE_S)
        text = file.read_text()
        file.unlink()
        return file.name, text


@contextlib.contextmanager
def launched(name):
    program, driver_program = PROGRAMS[name]
    with tempfile.TemporaryDirectory() as downloads:
        if name == "chromium":
            kind, options, service = webdriver.Chrome, webdriver.ChromeOptions(), webdriver.ChromeService
            options.arguments.extend(_CHROMIUM_FLAGS)
            options.add_experimental_option("prefs", {"download.default_directory": downloads})
        else:
            kind, options, service = webdriver.Firefox, webdriver.FirefoxOptions(), webdriver.FirefoxService
            options.add_argument("--headless")
            options.preferences.update(_FIREFOX_PREFERENCES | {"browser.download.dir": downloads})
        options.binary_location, options.enable_bidi = program, True
        with kind(options=options, service=service(driver_program)) as driver:
            yield Browser(driver, Path(downloads))
