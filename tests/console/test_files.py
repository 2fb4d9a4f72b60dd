import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.model_server import script
from tests.support.sample_files import image

pytestmark = pytest.mark.browser

HAND_OVER = """(element, [type, name, size]) => {
  const data = new DataTransfer();
  data.items.add(new File(["x".repeat(size)], name));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  element.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""
SEND_BACK = """await ctx.workspace.writeFile("page.svg", "<svg onload='alert(1)'/>");
const files = ["page.svg", "inbox/shot.png", "inbox/big.log"];
await ctx.chat.sendMessage({ message: "Here.", files })"""


def test_files_are_picked_dropped_and_pasted_and_come_back(project, visit):
    project.model.say(script(SEND_BACK))
    page = visit("agents/analyst")
    box, shot = page.get_by_label("Message"), image(Image.new("RGB", (300, 120), "teal"), "PNG")
    picked = {"name": "shot.png", "mimeType": "image/png", "buffer": shot}
    page.locator("input[type=file]").set_input_files(picked)
    box.evaluate(HAND_OVER, ["drop", "huge.bin", 60_000_000])
    box.evaluate(HAND_OVER, ["drop", "big.log", 7_000_000])
    box.evaluate(HAND_OVER, ["paste", "empty.txt", 0])

    box.press("Enter")
    expect(page.get_by_label("Files to send")).to_contain_text("ITX_MAX_FILE_BYTES")
    page.get_by_label("Remove huge.bin").click()
    box.press("Enter")

    asked, answer = (page.locator(f".message[data-side={side}]") for side in ("input", "agent"))
    expect(asked.locator(".file .clip")).to_have_text(["shot.png", "big.log", "empty.txt"])
    expect(answer.locator("img")).to_have_attribute("alt", "shot.png")
    expect(page.get_by_label("Files to send")).to_be_hidden()
    with page.expect_download() as downloading:
        answer.get_by_label("Download big.log").click()
    assert downloading.value.suggested_filename == "big.log"
    assert downloading.value.path().read_bytes() == b"x" * 7_000_000
