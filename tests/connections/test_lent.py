"""A person's own connection, in a turn that carries input from several people."""

from tests.support.model_server import script
from tests.support.oauth_service import link_of


def test_whoever_confirms_is_asked_to_connect_and_their_account_is_used(local_world, service):
    world = local_world
    service.set_up(world)
    author, bystander = world.person("author"), world.person("bystander")
    service.connect(world, "bystander", bystander)
    world.model.say(script(f"return {service.call('POST')}"), "Done.")
    world.send("a", "Write.", person="author")
    world.send("a", "Thanks.", person="bystander")
    world.settle()

    (held,) = world.approvals()
    assert (held["needsApprover"], len(held["lenders"])) == (False, 2)
    world.ok("POST", f"/approvals/{held['approvalId']}", {"decision": "approve"}, token=author)
    world.settle()
    assert service.writes == []

    code = service.follow(world.restart(), link_of(world, author), "author")
    world.ok("POST", "/connections/SVC/confirm", {"code": code}, token=author)
    world.settle()
    assert (service.writes, world.approvals()) == (["author"], [])
