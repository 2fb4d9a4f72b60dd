"""A call to the parser's function, with moto as the bucket and this process as the function."""

import pytest

from itx.platform.aws.backend import aws_backend
from itx.platform.aws.clients import Clients
from itx.platform.aws.function import FOLDER, Event, reply_to
from itx.platform.aws.names import ResourceNames
from itx.platform.function import Died
from tests.support.lambda_runtime import serve_invocations


class Doubling:
    def call(self, message, seconds):
        if failure := {b"slow": TimeoutError, b"fatal": Died}.get(message):
            raise failure
        return message * 2


@pytest.fixture
def function(aws, web):
    env = serve_invocations(web, lambda event: reply_to(Event.parse(event), Doubling()).to_json())
    return aws_backend({**aws.env, **env}).parser


@pytest.mark.parametrize("size", [10, 3_000_000, 7_000_000])
def test_bytes_of_any_size_go_and_come_back_and_leave_nothing(function, aws, web, size):
    assert function.call(b"\xff" * size, 5) == b"\xff" * size * 2
    assert len(web.requests[0].body) < 6 * 1024 * 1024
    clients = Clients(aws.env)
    bucket = ResourceNames.from_env(aws.env).bucket_name(clients)
    assert clients.s3.list_objects_v2(Bucket=bucket, Prefix=FOLDER)["KeyCount"] == 0


@pytest.mark.parametrize(("message", "failure"), [(b"slow", TimeoutError), (b"fatal", Died)])
def test_a_failure_there_is_the_same_failure_here(function, message, failure):
    with pytest.raises(failure):
        function.call(message, 5)
