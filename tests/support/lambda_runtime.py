"""The built functions, each run by Lambda's own runtime client against a loopback Runtime API."""

import json
import queue
import subprocess
import time
from collections import Counter
from pathlib import Path

from itx.app.local.gateway import function_for
from itx.app.local.queue_poller import sqs_event
from itx.platform.gateway import Response
from tests.support.web_server import HangUp, Reply, WebServer
from tests.support.world import ADMIN_TOKEN, World, eventually

ROOT = Path(__file__).parents[2]
BUILD = ROOT / ".aws-sam" / "build"
FUNCTIONS = sorted(path.parent.name for path in ROOT.glob("functions/*/handler.py"))

_CLIENT = ROOT / ".tools" / "lambda"
_API = "/2018-06-01/runtime"
_ARN = "arn:aws:lambda:eu-west-1:123456789012:function:itx"
_TIMEOUT_SECONDS = 900


def artifact(function):
    folder = BUILD / f"{function.title()}Function"
    assert folder.is_dir(), f"{folder} is missing. Run `make test-deployment`."
    return folder


def sample_event(name, token=ADMIN_TOKEN):
    text = (ROOT / "events" / f"{name}.json").read_text()
    # ministack puts punctuation in a generated secret, whatever the template says.
    return json.loads(text.replace("YOUR_TOKEN", json.dumps(token)[1:-1]))


def lambda_python(code_folder):
    """A command, and its environment, that can import only this folder and the runtime client."""
    (client,) = _CLIENT.glob("lib/python*/site-packages")
    env = {"PYTHONPATH": f"{code_folder}:{client}", "PYTHONDONTWRITEBYTECODE": "1", "TZ": "UTC"}
    return [_CLIENT / "bin" / "python", "-S"], env


def serve_invocations(web, invoke):
    """Play Lambda's Invoke for the parser. Gives the settings that send calls there."""
    path = "/2015-03-31/functions/parser/invocations"
    web.route(path, lambda request: Reply(json=invoke(request.json())))
    return {"ITX_PARSER_FUNCTION": "parser", "AWS_ENDPOINT_URL_LAMBDA": web.url("")}


class BuiltFunction:
    def __init__(self, code_folder, env, log):
        self._log = log
        self._events, self._answers = queue.Queue(), queue.Queue()
        self._api = WebServer()
        self._api.route(f"{_API}/invocation/next", self._next, "GET")
        self._api.route(f"{_API}/*", self._answered, "POST")
        python, own = lambda_python(code_folder)
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [*python, "-m", "awslambdaric", "handler.handler"],
                cwd=code_folder,
                env={**env, **own, "AWS_LAMBDA_RUNTIME_API": self._api.host},
                stdout=output,
                stderr=output,
            )

    def invoke(self, event):
        self._events.put(event)
        eventually(lambda: self._answers.qsize() or self._process.poll() is not None, 120)
        assert self._answers.qsize(), self.output
        answer = self._answers.get()
        assert answer.path.endswith("/response"), self.output
        return answer.json()

    def close(self):
        self._process.kill()
        self._process.wait()
        self._events.put(None)
        self._api.close()

    @property
    def output(self):
        return self._log.read_text()

    def _next(self, _request):
        if (event := self._events.get()) is None:
            raise HangUp
        headers = {
            "Lambda-Runtime-Aws-Request-Id": f"request-{time.time_ns()}",
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + _TIMEOUT_SECONDS) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": _ARN,
        }
        return Reply(json=event, headers=headers)

    def _answered(self, request):
        self._answers.put(request)
        return Reply(202, json={"status": "OK"})


class BuiltWorld(World):
    """A World whose requests and wake-ups go to the built functions, each started on first use."""

    def __init__(self, backend, env, folder):
        self.backend, self.env, self.gateway = backend, env, self
        self.code_folders = {name: artifact(name) for name in FUNCTIONS}
        self._folder, self._started = folder, {}

    def invoke(self, name, event):
        if name not in self._started:
            log = self._folder / f"{name}.log"
            self._started[name] = BuiltFunction(self.code_folders[name], self.env, log)
        return self._started[name].invoke(event)

    def answer(self, request):
        return Response.of(self.invoke(function_for(request.path), request.to_event("test")))

    def step(self, queue):
        if message := queue.receive(0, _TIMEOUT_SECONDS):
            name = "agent" if queue is self.backend.turns else "runner"
            if not self.invoke(name, sqs_event(message))["batchItemFailures"]:
                queue.delete(message.receipt)
        return message is not None

    def close(self):
        for function in self._started.values():
            function.close()

    @property
    def output(self):
        return "".join(function.output for function in self._started.values())


def json_lines(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def problems_in(output):
    return [line for line in json_lines(output) if line.get("level") in ("WARNING", "ERROR")]


def metrics_in(output):
    """The sum of each metric, by namespace, name, dimension and its value, as CloudWatch has it."""
    sums = Counter()
    for line in json_lines(output):
        for group in line.get("_aws", {}).get("CloudWatchMetrics", []):
            ((dimension,),) = group["Dimensions"]
            for name in (metric["Name"] for metric in group["Metrics"]):
                sums[group["Namespace"], name, dimension, line[dimension]] += sum(line[name])
    return sums
