import pytest
from PIL import Image

from itx.models.model import MAX_IMAGES
from tests.support.model_server import Failure, script
from tests.support.sample_files import attached, image, opened, pdf, square

ORIENTATION = 0x0112
NO_VISION = [
    Failure(400, "Invalid content type. image_url is only supported by certain models."),
    Failure(400, "This model doesn't support the image content block that you provided."),
    Failure(404, "No endpoints found that support image input"),
    Failure(500, "image input is not supported - hint: you may need to provide the mmproj"),
]


def show(world, *pictures, agent="a"):
    world.send(agent, "What is it?", files=[attached("a.png", each) for each in pictures])
    world.settle()
    return world.model.requests[-1]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock"])
def test_a_photo_reaches_each_provider_upright_and_scaled(local_world, model, provider):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    model.say("A wall.")
    world = local_world.restart(**model.env_for(provider))
    request = show(world, image(Image.new("RGB", (3136, 1000)), "JPEG", exif=exif))
    assert [opened(each).size for each in request.images] == [(500, 1568)]
    assert '"inbox/a.png"' in request.last and len(str(world.events("a"))) < 20_000


def test_only_the_latest_images_are_sent_and_the_older_are_named(local_world, model):
    world, model.respond = local_world.restart(ITX_MODEL_CONTEXT_TOKENS="200000"), lambda _: "Ok."
    show(world, square("blue"))
    request = show(world, *[square()] * MAX_IMAGES)
    assert [opened(each).getpixel((0, 0)) for each in request.images] == [(255, 0, 0)] * MAX_IMAGES
    assert request.text.count("Not all of it is shown here") == 1


def test_images_count_towards_compaction_and_leave_the_prompt_with_it(local_world, model):
    world = local_world.restart(ITX_MODEL_CONTEXT_TOKENS="12000")
    model.respond = lambda _: "Ok."
    for _ in range(5):
        request = show(world, square())
    (summarising,) = [each for each in model.requests if "You keep the memory" in each.system]
    assert summarising.images == [] and '"inbox/a.png"' in summarising.text
    assert 0 < len(request.images) < 3


@pytest.mark.parametrize("refusal", NO_VISION)
def test_a_model_without_vision_is_told_so_and_answers(local_world, model, refusal):
    model.respond = lambda request: refusal if request.images else "I cannot see it."
    request = show(local_world, square(), square())
    assert request.last.count("a model that cannot see images") == 2 and len(model.requests) == 2
    assert local_world.said("a") == ["I cannot see it."]


def test_a_fallback_without_vision_is_told_so_too(local_world, model):
    def respond(request):
        if request.body["model"] != "blind":
            return Failure(401)
        return NO_VISION[0] if request.images else "I cannot see it."

    model.respond = respond
    show(local_world.restart(ITX_FALLBACK_MODELS="openai:blind"), square())
    assert local_world.said("a") == ["I cannot see it."]


@pytest.mark.parametrize("refusal", [Failure(400, "Could not process it."), Failure(500)])
def test_a_refused_image_stops_neither_its_thread_nor_later_images(local_world, model, refusal):
    def respond(request):
        colours = [opened(each).getpixel((0, 0)) for each in request.images]
        return refusal if (0, 0, 255) in colours else f"I see {len(colours)}."

    model.respond = respond
    assert "your provider refused" in show(local_world, square("blue")).last
    show(local_world, square())
    assert local_world.said("a") == ["I see 0.", "I see 1."]


def test_a_script_shows_the_model_a_scans_pages_once_though_it_is_replayed(world, model):
    view = "await ctx.files.view('inbox/scan.pdf', { page: 2, count: 2 });"
    model.say(script(f"const seen = {view} await ctx.sleep(60_000); return seen"), "Read.")
    world.send("a", "Read it.", files=[attached("scan.pdf", pdf("", "", "", ""))])
    world.settle()
    world.advance(61)

    first, second = model.requests
    assert (len(first.images), len(second.images)) == (0, 2)
    assert "Pages 2 to 3 of 4" in second.last and world.said("a") == ["Read."]


def test_viewing_wakes_the_model_even_after_a_message(local_world, model):
    spec = "{ data: { values: [{ a: 1 }] }, mark: 'point', encoding: { x: { field: 'a' } } }"
    draw = f"await ctx.files.chart('c.png', {spec}); await ctx.files.view('c.png');"
    model.say(script(f"{draw} await ctx.chat.sendMessage('Drawn.')"), "It looks right.")
    local_world.send("a", "Draw.")
    local_world.settle()
    assert len(model.requests[-1].images) == 1 and local_world.agent("a")["tainted"] is None


def test_viewing_needs_a_model_and_a_picture(local_world):
    view = "async (ctx) => { await ctx.workspace.writeFile('a', 'x'); await ctx.files.view('a') }"
    assert "Only an agent's script" in local_world.error(view)["message"]
    assert "not an image or a PDF" in local_world.error(view, agent="a")["message"]


def test_an_image_that_a_model_cannot_see_is_offered_to_it_once(local_world, model):
    model.respond = lambda request: NO_VISION[0] if request.images else "I cannot see it."
    show(local_world, square())
    assert "a model that cannot see images" in show(local_world).text
    show(local_world, square("blue"), agent="b")
    assert [len(each.images) for each in model.requests] == [1, 0, 0, 1, 0]
