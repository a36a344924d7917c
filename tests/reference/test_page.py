"""The server's page in headless Chromium. Each test also fails on a script's error or an outside request."""

import json

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from checkpoints import GPT2

PROMPT = "When Mary and John went to the store, John gave a drink to"
LENGTH = 4


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).get_attribute("textContent")

    def wait(self, condition):
        WebDriverWait(self.browser, 60, poll_frequency=0.05).until(lambda _: condition())

    def settle(self):
        self.wait(lambda: self.find("#stage").get_attribute("aria-busy") == "false")

    def ask(self, prompt):
        self.find("#length").clear()
        self.find("#length").send_keys(str(LENGTH))
        self.browser.execute_script("arguments[0].value = arguments[1]", self.find("#prompt"), prompt)
        self.find("#prompt").send_keys(Keys.ENTER)
        self.settle()

    def in_viewer(self, action):
        self.browser.switch_to.frame(self.find("iframe"))
        result = action()
        self.browser.switch_to.default_content()
        self.settle()
        return result

    def click_head(self, name):
        self.in_viewer(lambda: self.find(f"[id='head-{name}']").click())


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    urls = [
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    ]
    assert urls and all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in urls)


@pytest.fixture(scope="module")
def address(attn_run):
    with attn_run.serving("-m", GPT2) as found:
        yield found


def test_switching_heads_off_changes_the_answer_as_ablate_does(attn_run, page, address):
    def generated(*options):
        return attn_run.json("-m", GPT2, "-p", PROMPT, "-n", LENGTH, "--json", *options)["text"].replace(
            "\n", "↵"
        )

    page.browser.get(address)
    page.ask(PROMPT)
    assert page.text("#whole") == generated()
    assert page.text("#odds .name") == "Mary"
    assert page.in_viewer(lambda: page.text("#passage")).count("Mary") == 2

    page.click_head("8.6")
    assert not page.find("#changed-row").is_displayed()
    page.click_head("8.6")
    assert page.text("#changed") == generated("--ablate", "8.6")
    assert page.text("#odds .value") != page.text("#odds .value.changed")
    assert page.in_viewer(lambda: page.text("#power")) == "Head 8.6 is off"

    page.in_viewer(lambda: page.find("#heads .layer").click())
    assert page.text("#changed") == generated("--ablate", "8.6,0.*") != page.text("#whole")
    assert page.text("#off") == "Withoutlayer 08.6"
    assert "It changed" in page.text("#verdict")

    page.find("#restore").click()
    page.settle()
    assert not page.find("#changed-row").is_displayed()
    assert page.in_viewer(lambda: page.browser.find_elements(By.CSS_SELECTOR, ".head.off")) == []


def test_markup_stays_text_and_errors_are_shown(page, address):
    markup = "</script>" + " <img src=x>" * 6
    page.browser.get(address)
    page.ask(markup)
    assert "<img" in page.text("#whole")
    assert markup in page.in_viewer(lambda: page.text("#passage"))
    assert page.browser.find_elements(By.TAG_NAME, "img") == []
    page.ask("a " * 1100)
    assert "context holds 1,024" in page.find("#problem").text


def test_a_key_unlocks_it_and_a_chat_model_answers(attn_run, page, pytestconfig):
    model = pytestconfig.rootpath / "tests/fixtures/llama"
    with attn_run.serving("-m", model, key="secret") as locked:
        page.browser.get(locked)
        page.wait(lambda: page.find("#key").is_displayed())
        page.find("#key").send_keys("secret", Keys.ENTER)
        page.wait(lambda: page.find("#chat").is_displayed())
        page.find("#chat").click()
        page.ask("Hi")
        expected = attn_run.json("-m", model, "-p", "Hi", "-n", LENGTH, "--json")["text"]
        assert page.text("#whole") == expected.replace("\n", "↵")
        assert "assistant" in page.in_viewer(lambda: page.text("#passage"))
