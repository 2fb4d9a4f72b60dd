from tests.support.model_server import Failure


def test_a_model_that_asks_for_a_wait_is_not_taken_for_an_approval(local_world):
    local_world.model.say(Failure(429, headers={"Retry-After": "100"}))
    [check] = local_world.ok("GET", "/doctor", only="model", wait=0)["checks"]
    local_world.step(local_world.backend.executions)

    again = {"only": "model", "wait": 0, "executionId": check["executionId"]}
    [check] = local_world.ok("GET", "/doctor", **again)["checks"]

    assert check["status"] == "failed" and "rate limit" in check["detail"]


def test_one_check_can_be_asked_for_by_name(local_world):
    checks = local_world.ok("GET", "/doctor", only="slack")["checks"]

    assert [each["name"] for each in checks] == ["slack"]


def test_an_unknown_check_is_refused_with_the_names_of_the_others(local_world):
    response = local_world.http("GET", "/doctor", only="slak")

    assert response.status == 400
    assert "storage, slack, connections, sandbox, model" in response.json["error"]["message"]
