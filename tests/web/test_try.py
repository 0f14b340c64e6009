"""Asking the live model from the status page."""

import base64
import io
import random

import pytest
from PIL import Image
from playwright.sync_api import expect

from stream_nb.settings import Schema
from tests.web.helpers import teach

FIELDS = Schema.of(
    text="ticket.subject",
    tokens="tags",
    category="plan",
    number="age",
    image="photo",
    vector="embedding",
    date="opened",
)


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (16, 16), colour).save(file, "PNG")
    return file.getvalue()


def try_text(page, text):
    page.fill("#record", text)
    page.press("#record", "Enter")


@pytest.mark.parametrize("state", [[FIELDS]], indirect=True)
def test_each_field_has_an_input_and_an_image_a_picker(page, state, status, url):
    for colour, age, day in ("red", 20, 4), ("blue", 70, 5):
        record = dict.fromkeys(["tags", "plan", "label"], colour) | {"ticket": {"subject": colour}}
        record |= {"embedding": [age - 45, 1], "opened": f"2027-01-0{day}T09:30Z"}
        photo = base64.b64encode(png(colour)).decode()
        teach(state, status, *(record | {"photo": photo, "age": age + n} for n in range(3)))
    page.goto(url)
    expect(page.locator("#fields label")).to_have_text(list(FIELDS.names))
    answer = page.locator("#answer")
    page.click("#try button")
    expect(answer).to_have_text("Fill in at least one field.")
    for field, value, label, evidence in [
        ("ticket.subject", "red", "red", "ticket.subject has red"),
        ("tags", "green blue", "blue", "tags has blue"),
        ("plan", "red", "red", "plan is red"),
        ("age", "70.5", "blue", "age is 70.5, against each class's mean and spread"),
        ("embedding", "[-20, 1.5]", "red", "embedding by how near it lies"),
        ("opened", "2026-03-03", "blue", "opened is on a Tuesday"),
    ]:
        page.get_by_label(field, exact=True).fill(value)
        page.click("#try button")
        expect(answer).to_contain_text(evidence)
        expect(answer.locator("strong")).to_have_text(label)
        page.get_by_label(field, exact=True).clear()
    for content, shown in [
        (b"not an image", "field 'photo' is not a PNG or JPEG"),
        (bytes(3_000_001), "a.png is over 3 MB"),
        (png("red"), "photo colour by gradient"),
    ]:
        file = {"name": "a.png", "mimeType": "image/png", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)
        expect(answer).to_contain_text(shown)
    expect(answer.locator("strong")).to_have_text("red")
    expect(page.locator("#fields img")).to_have_js_property("naturalWidth", 16)
    page.check("#as-json")
    page.fill("#json", '{"tags": {"blue": 2}}')
    page.click("#try button")
    expect(answer.locator("strong")).to_have_text("blue")


def test_an_explanation_is_in_plain_words(page, state, status, url):
    teach(state, status, ("cheap pills", "spam"), ("5$ 5", "spam"), ("see you at noon", "ham"))
    page.goto(url)
    evidence = page.locator("#answer td:first-child")
    try_text(page, "cheap")
    expect(evidence.get_by_text("starts with cheap")).to_have_count(1)
    expect(evidence.get_by_text("has a word that ends with eap")).to_have_count(1)
    assert not {"^", "$"} & set(page.locator("#answer").inner_text())
    try_text(page, "pay 5$ now")
    expect(evidence.get_by_text("has 5$")).to_have_count(1)
    expect(evidence.get_by_text("is 4 words or characters long")).to_have_count(1)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ([Schema.of(category=["x", "y", "noise"])], "x & y are 1 & 1 together"),
        ([Schema.of(number=["x", "y"])], "how the numbers go together, above all"),
    ],
    indirect=["state"],
)
def test_evidence_of_several_fields_is_in_plain_words(page, state, status, url, expected):
    draw, rows = random.Random(0), []
    for _ in range(600):
        x, sign = draw.choice([-1, 1]), draw.choice([-1, 1])
        y = sign * x
        if state.schema.named("number"):
            y = sign * (x := draw.gauss()) + draw.gauss(0, 0.5)
        rows.append({"x": x, "y": y, "noise": draw.randrange(100), "label": sign})
    teach(state, status, *rows)
    state.model.fit_weights()
    page.goto(url)
    for field in "xy":
        page.get_by_label(field, exact=True).fill("1")
    page.click("#try button")
    expect(page.locator("#answer")).to_contain_text(expected)


def test_a_slower_earlier_try_does_not_replace_a_later_answer(page, state, status, url):
    teach(state, status, ("红烧肉", "food"), ("数据库", "IT"))
    held = []
    page.route("**/predict*", lambda route: held.append(route), times=1)
    page.goto(url)
    try_text(page, "红烧")
    try_text(page, "数据")
    expect(page.locator("#answer strong")).to_have_text("IT")
    with page.expect_request_finished(lambda request: "predict" in request.url):
        held[0].continue_()
    page.wait_for_event("requestfinished")  # the next poll, by when the page has read it
    assert page.locator("#answer strong").inner_text() == "IT"
