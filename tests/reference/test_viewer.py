"""The .html dump in headless Chromium. Each test also fails on a console message or a request."""

import json
import re
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import numpy
import pytest
import torch
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from checkpoints import GPT2, load_model

PROMPT = "When Mary and John went to the store, John gave a drink to Mary. When Mary and John went to"
GENERATED = 4


@pytest.fixture(scope="module")
def dump(attn_run, tmp_path_factory):
    """Writes a page, and returns it with the JSON dump of the same run."""

    def write(*options, prompt=PROMPT, model=GPT2, generated=GENERATED):
        page = tmp_path_factory.mktemp("viewer") / "a.html"
        arguments = ("-m", model, "--raw", "-p", prompt, "-n", generated, "--ignore-eos", *options)
        return page, attn_run.json(*arguments, "--dump-attention", page, "--dump-attention", "-")

    return write


@pytest.fixture(scope="module")
def every_head(dump):
    page, document = dump()
    return page, numpy.array(document["attention"], numpy.float32)


class Viewer:
    def __init__(self, browser):
        self.browser = browser

    def open(self, page, fragment=""):
        self.browser.get("about:blank")
        self.browser.get(f"{page.as_uri()}#{fragment}")
        self.wait(lambda: self.find("#heads").get_attribute("aria-busy") == "false")

    def wait(self, condition):
        return WebDriverWait(self.browser, 30, poll_frequency=0.05).until(lambda _: condition())

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def token(self, position):
        return self.find(f"[data-position='{position}']")

    def press(self, keys):
        ActionChains(self.browser).send_keys(keys).perform()

    def fragment_with(self, *names):
        """The address's fields, once it has these."""

        def fields():
            found = dict(parse_qsl(urlsplit(self.browser.current_url).fragment))
            return found if set(names) <= set(found) else None

        return self.wait(fields)

    def point(self, x, y):
        actions = ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(x), round(y))
        return actions

    def hover_cell(self, query, key):
        """Steers by the tooltip, as a reader would, and returns the middle of the cell."""
        plot = self.find("#plot").rect
        for across in (190, 135, 100):  # the labels' width depends on the text
            self.point(plot["x"] + across, plot["y"] + 45).perform()
            if self.find("#cursor").is_displayed():
                break
        for _ in range(2):
            box = self.browser.execute_script(
                "return arguments[0].getBoundingClientRect()", self.find("#cursor")
            )
            at_query, at_key = map(int, self.texts("#tooltip .position"))
            x = box["x"] + (key - at_key + 0.5) * box["width"]
            y = box["y"] + (query - at_query + 0.5) * box["height"]
            self.point(x, y).perform()
        assert self.texts("#tooltip .position") == [str(query), str(key)]
        return x, y

    def cell_text(self, query, key):
        self.hover_cell(query, key)
        return self.text("#tooltip b")

    def cell_brightness(self, query, key):
        """From 0 to 255, against the white of the light theme."""
        script = """
            const canvas = document.querySelector("#plot canvas"), { x, y } = canvas.getBoundingClientRect();
            const pixel = new OffscreenCanvas(1, 1).getContext("2d");
            pixel.drawImage(canvas, Math.round(x - arguments[0]), Math.round(y - arguments[1]));
            return [...pixel.getImageData(0, 0, 1, 1).data];
        """
        *colour, alpha = self.browser.execute_script(script, *self.hover_cell(query, key))
        return 255 - (255 - sum(colour) / 3) * alpha / 255


@pytest.fixture
def viewer(browser):
    yield Viewer(browser)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    ours = [request["request"]["url"] for request in requests if request["documentURL"].startswith("file:")]
    assert browser.get_log("browser") == []
    assert ours
    assert [url for url in ours if not re.fullmatch(r"file:.*/a\.html|data:,", url)] == []


def test_hovering_gives_the_exact_weight_of_the_clicked_head(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=0.0")
    viewer.find("[id='head-5.1']").click()
    assert viewer.text("#head-title") == "Layer 5, head 1"
    for query, key in [(0, 0), (7, 3), (19, 4), (len(weights[5, 1]) - 1, 12)]:
        assert numpy.float32(viewer.cell_text(query, key)) == weights[5, 1, query, key]
    assert viewer.cell_text(3, 7) == "Masked"


def test_colour_follows_weight_and_scale(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=5.1&theme=light&token=0")
    query, key = numpy.argwhere((weights[5, 1] > 0.01) & (weights[5, 1] < 0.05))[0].tolist()
    faint = viewer.cell_brightness(query, key)
    assert viewer.cell_brightness(3, 0) < 60 < 200 < faint
    viewer.find("[value=log]").click()
    assert viewer.cell_brightness(query, key) < faint - 50


def test_heads_sort_by_their_scores(viewer, every_head):
    page, weights = every_head
    viewer.open(page)
    viewer.find("[value=previous]").click()
    assert viewer.texts(".caption b")[0] == "4.11"
    assert viewer.texts(".caption span")[0] == f"{weights[4, 11].diagonal(-1).mean():.2f}"
    viewer.find("[value=entropy]").click()
    entropy = -(weights * numpy.log(weights + 1e-30)).sum(-1)[:, :, 1:].mean(-1)
    sharpest = ["{}.{}".format(*divmod(index, 12)) for index in entropy.argsort(axis=None)[:10]]
    assert viewer.texts(".caption b")[:10] == sharpest


def test_the_text_is_shaded_by_a_row_or_a_column(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=4.11")
    assert viewer.texts("#passage h3") == ["Prompt", "Output"]
    assert viewer.text("#passage p") == PROMPT
    viewer.token(7).click()
    assert viewer.text("#heaviest .position") == "6"
    assert viewer.token(6).value_of_css_property("background-color") != "rgba(0, 0, 0, 0)"
    assert viewer.token(8).value_of_css_property("background-color") == "rgba(0, 0, 0, 0)"
    viewer.find("[value=read-by]").click()
    assert viewer.text("#heaviest .position") == "8"
    ActionChains(viewer.browser).move_to_element(viewer.token(11)).perform()
    assert numpy.float32(viewer.text("#tooltip b")) == weights[4, 11, 11, 7]
    viewer.point(*viewer.hover_cell(12, 5)).click().perform()
    assert viewer.text("#reading .position") == "5"


def test_hiding_the_first_token_says_how_much_it_hid(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=5.1&token=9&theme=light")
    assert viewer.text("#heaviest .position") == "0"
    viewer.find("#sink").click()
    shares = [float(share) for share in re.findall(r"([\d.]+)%", viewer.text("#sink-note"))]
    expected = [100 * weights[5, 1, 1:, 0].mean(), 100 * weights[:, :, 1:, 0].mean()]
    assert shares == pytest.approx(expected, abs=0.051)
    assert viewer.text("#heaviest .position") != "0"
    assert viewer.cell_brightness(3, 0) > 200


def test_the_keyboard_reaches_heads_tokens_and_cells(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=0.0&token=10")
    viewer.press(Keys.DOWN * 2 + Keys.RIGHT + "]],,.")
    assert viewer.text("#head-title") == "Layer 2, head 3"
    viewer.find("#plot").send_keys(Keys.RIGHT * 4 + Keys.UP)
    assert numpy.float32(viewer.text("#tooltip b")) == weights[2, 3, 8, 4]
    viewer.find("#passage").send_keys(Keys.LEFT)
    assert viewer.text("#reading .position") == "7"
    viewer.press("?")
    assert viewer.find("dialog").is_displayed()


def test_the_address_restores_the_view(viewer, every_head):
    page, _ = every_head
    viewer.open(page, "head=0.0&overlay=99.9,3.4&stack=cross&token=x&scale=<b>&zoom=0&theme=light")
    viewer.press("],olhr+t")
    fields = viewer.fragment_with("zoom", "sort", "scale", "sink", "direction")
    assert (fields["head"], fields["overlay"]) == ("0.1", "3.4")
    script = "return [document.querySelector('#plot canvas').toDataURL(), document.body.innerText]"
    before = viewer.browser.execute_script(script)
    viewer.wait(lambda: viewer.fragment_with("theme")["theme"] == "dark")
    viewer.open(page, urlsplit(viewer.browser.current_url).fragment)
    assert viewer.browser.execute_script(script) == before


def test_the_wheel_zooms_and_a_drag_pans(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=0.0")
    x, y = viewer.hover_cell(14, 10)
    wheel = ScrollOrigin.from_viewport(round(x), round(y))
    ActionChains(viewer.browser).scroll_from_origin(wheel, 0, -400).perform()
    zoom = viewer.fragment_with("zoom")["zoom"]
    span, top, left = map(int, zoom.split(","))
    assert span < len(weights[0, 0]) / 2
    assert numpy.float32(viewer.cell_text(14, 10)) == weights[0, 0, 14, 10]
    viewer.point(x, y).click_and_hold().move_by_offset(100, -100).release().perform()
    viewer.wait(lambda: viewer.fragment_with("zoom")["zoom"] != zoom)
    moved = [int(number) for number in viewer.fragment_with("zoom")["zoom"].split(",")]
    assert moved[1] > top and moved[2] < left


def test_it_opens_on_the_row_that_chose_the_answer_and_a_head_that_copied_it(viewer, dump):
    page, document = dump(prompt=PROMPT.split(" Mary.")[0], generated=3)
    viewer.open(page)
    # The name movers of Wang et al. (2022).
    assert viewer.text("#head-title") in ("Layer 9, head 9", "Layer 9, head 6", "Layer 10, head 0")
    assert viewer.text("#reading") == "To choose Mary, to13 reads"
    assert viewer.text("#heaviest .name") == "Mary1"

    probabilities = load_model(GPT2)(torch.tensor([document["token_ids"]])).logits[0].softmax(-1)
    for picked in (14, 16):
        viewer.token(picked).click()
        assert viewer.text("#reading .position") == str(picked - 1)
        shown = [float(text.strip("%")) / 100 for text in viewer.texts("#outcome .value")]
        assert shown == pytest.approx(probabilities[picked - 1].topk(5).values.tolist(), abs=6e-4)
        assert viewer.text("#outcome .chosen .name") == document["tokens"][picked].strip()


def test_the_whole_answer_is_the_mean_of_the_rows_that_chose_it(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=5.1&sink=hidden")
    viewer.find("[value=answer]").click()
    rows = weights[5, 1, -GENERATED - 1 : -1, 1:]
    assert viewer.text("#heaviest .position") == str(1 + rows.mean(0).argmax())
    assert viewer.text("#heaviest .value") == f"{rows.mean(0).max():.3f}"
    assert viewer.texts("#outcome .position") == [str(1 + key) for key in rows.argmax(1)]


def test_an_overlay_shows_each_of_its_heads(viewer, every_head):
    page, weights = every_head
    viewer.open(page, "head=5.1&token=19&sink=hidden")
    viewer.find("#overlay").click()
    viewer.find("[id='head-4.11']").click()
    assert viewer.text("#head-title") == "Heads 5.1, 4.11"
    greatest = numpy.maximum(weights[5, 1, 19], weights[4, 11, 19])[1:]
    assert viewer.texts("#heaviest .position")[:2] == [str(1 + key) for key in greatest.argsort()[:-3:-1]]
    shades = [viewer.token(key).value_of_css_property("background-color") for key in (18, 4)]
    assert shades[0] != shades[1]
    viewer.hover_cell(19, 4)
    lines = [
        line.removeprefix(name) for name, line in zip(("5.1", "4.11"), viewer.texts(".line"), strict=True)
    ]
    assert numpy.float32(lines).tolist() == [weights[5, 1, 19, 4], weights[4, 11, 19, 4]]
    viewer.find("[id='head-5.1']").click()
    assert viewer.text("#head-title") == "Layer 4, head 11"


def test_a_translation_has_two_axes_and_all_three_kinds(viewer, dump, pytestconfig):
    model = pytestconfig.rootpath / "tests/fixtures/t5"
    page, cross = dump(model=model, prompt="the cat sat on it", generated=6)
    viewer.open(page, "head=1.1")
    assert viewer.texts("#passage h3") == ["Source", "Output"]
    last_key = len(cross["key_tokens"]) - 1
    assert numpy.float32(viewer.cell_text(2, last_key)) == numpy.float32(
        cross["attention"][1][1][2][last_key]
    )
    viewer.find("[data-key='3']").click()
    column = numpy.array(cross["attention"])[1, 1, :, 3]
    assert viewer.text("#heaviest .position") == str(column.argmax())
    for stack, query, key in (("encoder", 1, last_key), ("decoder", 5, 2)):
        _, document = dump("--stack", stack, model=model, prompt="the cat sat on it", generated=6)
        viewer.find(f"#stacks [value={stack}]").click()
        viewer.find("[id='head-0.1']").click()
        assert numpy.float32(viewer.cell_text(query, key)) == numpy.float32(
            document["attention"][0][1][query][key]
        )


def save(viewer, folder, name):
    viewer.browser.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)}
    )
    file = folder / name
    viewer.find(f"#export-{file.suffix[1:]}").click()
    viewer.wait(lambda: file.exists() and file.stat().st_size > 0)
    return file


def test_a_head_is_saved_as_svg_and_png(viewer, every_head, tmp_path):
    viewer.open(every_head[0], "head=5.1")
    figure = ElementTree.parse(save(viewer, tmp_path, "attention-5.1.svg"))
    assert {"Layer 5, head 1", "Mary", "drink"} <= {node.text for node in figure.iter()}
    picture = save(viewer, tmp_path, "attention-5.1.png").read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert int.from_bytes(picture[16:20]) == 3 * int(figure.getroot().get("width"))


def test_tokens_stay_text(viewer, dump, tmp_path):
    markup = "</script><img src=x onerror=alert(1)><!-- \"' &amp; שלום 日本語 🙂"
    page, _ = dump("--heads", "0.0", prompt=markup + "\x1b[31m\u202e!")
    viewer.open(page)
    assert viewer.text("#passage p").replace("·", "") == markup + "\\u001b[31m\\u202e!"
    assert viewer.texts("img") == []
    figure = ElementTree.parse(save(viewer, tmp_path, "attention-0.0.svg"))
    assert {"</", "\\u001b"} <= {node.text for node in figure.iter()}


def test_selected_rows_of_merged_heads_keep_their_top_keys(viewer, dump):
    page, document = dump("--queries", "generated", "--merge-heads", "mean", "--top-keys", 3)
    viewer.open(page, "head=4.mean")
    assert "3 heaviest keys" in viewer.find("#notice").text
    query, kept = document["queries"][1], dict(document["attention"][4][0][1])
    for key, weight in kept.items():
        assert numpy.float32(viewer.cell_text(query, key)) == numpy.float32(weight)
    assert "top 3" in viewer.cell_text(query, min(set(range(4)) - set(kept)))
    viewer.token(2).click()
    assert "has no row" in viewer.text("#reading")


def test_keys_outside_a_sliding_window_are_masked(viewer, dump, pytestconfig):
    page, document = dump(
        model=pytestconfig.rootpath / "tests/fixtures/mistral", prompt="hello", generated=30
    )
    viewer.open(page, "head=0.0")
    row = document["attention"][0][0][-1]
    first = numpy.flatnonzero(row)[0].item()
    assert viewer.cell_text(len(row) - 1, first - 1) == "Masked"
    assert numpy.float32(viewer.cell_text(len(row) - 1, first)) == numpy.float32(row[first])


def test_one_token_can_be_shown(viewer, dump):
    viewer.open(dump(prompt="Hello", generated=0)[0])
    viewer.press("+.ohlrv")
    assert viewer.cell_text(0, 0) == "1"


def test_a_long_text_stays_within_the_budget_and_says_so(viewer, attn_run, tmp_path):
    page = tmp_path / "a.html"
    attn_run("-m", GPT2, "-p", PROMPT * 40, "-n", 0, "--dump-attention", page)
    assert page.stat().st_size < 33e6
    viewer.open(page, "head=4.11&token=700")
    assert re.search(r"keeps its \d+ heaviest keys, to keep this page small", viewer.find("#notice").text)
    assert viewer.text("#heaviest .position") == "699"
