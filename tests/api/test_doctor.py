def test_one_check_can_be_asked_for_by_name(local_world):
    checks = local_world.ok("GET", "/doctor", only="slack")["checks"]

    assert [each["name"] for each in checks] == ["slack"]


def test_an_unknown_check_is_refused_with_the_names_of_the_others(local_world):
    response = local_world.http("GET", "/doctor", only="slak")

    assert response.status == 400
    assert "storage, slack, connections, sandbox, model" in response.json["error"]["message"]
