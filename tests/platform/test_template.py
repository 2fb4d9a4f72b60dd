"""template.yaml against the code that has to agree with it."""

import json
import re
from pathlib import Path

import pytest
import yaml

from itx.platform.aws.clients import Clients
from itx.platform.aws.names import ResourceNames
from scripts.account import CONCURRENCY_PARAMETERS, DEFAULT_CONCURRENCY, MIN_CONCURRENCY
from scripts.build_function import PLATFORM, PYTHON_VERSION

ROOT = Path(__file__).parents[2]


class TemplateLoader(yaml.SafeLoader):
    """Reads `!Ref Name` and its like as their plain arguments."""


TemplateLoader.add_multi_constructor(
    "!",
    lambda loader, _, node: (
        node.value if isinstance(node, yaml.ScalarNode) else loader.construct_sequence(node)
    ),
)
TEMPLATE = yaml.load((ROOT / "template.yaml").read_text(), TemplateLoader)


def properties(name):
    return TEMPLATE["Resources"][name]["Properties"]


@pytest.fixture(scope="module")
def clients(aws):
    return Clients(aws.env)


def test_create_resources_makes_the_templates_table(aws, clients):
    name, declared = ResourceNames.from_env(aws.env).table, properties("Table")
    made = clients.dynamodb.describe_table(TableName=name)["Table"]
    assert made["KeySchema"] == declared["KeySchema"]
    assert made["AttributeDefinitions"] == declared["AttributeDefinitions"]
    assert made["BillingModeSummary"]["BillingMode"] == declared["BillingMode"]
    assert clients.dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"] == {
        "TimeToLiveStatus": "ENABLED",
        "AttributeName": declared["TimeToLiveSpecification"]["AttributeName"],
    }


@pytest.mark.parametrize("name", ["Turns", "Executions"])
def test_create_resources_makes_the_templates_queues(aws, clients, name):
    def agreeing(url, declared):
        made = clients.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        for attribute in declared.keys() - {"RedrivePolicy"}:
            assert made[attribute].lower() == str(declared[attribute]).lower(), attribute
        return made

    declared = properties(f"{name}Queue")
    redrive = json.loads(agreeing(getattr(aws, name.lower()).url, declared)["RedrivePolicy"])
    assert redrive["maxReceiveCount"] == declared["RedrivePolicy"]["maxReceiveCount"]
    dead = clients.sqs.get_queue_url(QueueName=redrive["deadLetterTargetArn"].split(":")[-1])
    agreeing(dead["QueueUrl"], properties(f"{name}DeadLetters"))


@pytest.mark.parametrize(("worker", "queue"), [("Agent", "Turns"), ("Runner", "Executions")])
def test_a_workers_timeout_is_its_queues_visibility(worker, queue):
    function = properties(f"{worker}Function")
    source = properties(f"{worker}WakeUps")
    assert source["FunctionName"] == f"{worker}Function"
    assert source["EventSourceArn"] == f"{queue}Queue.Arn"
    assert function["Timeout"] == properties(f"{queue}Queue")["VisibilityTimeout"]


def test_every_resource_that_the_backend_uses_is_named_to_it():
    variables = TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]
    for name in ("ApiFunction", "RunnerFunction"):
        variables = variables | properties(name)["Environment"]["Variables"]
    assert set(map(ResourceNames.variable, ResourceNames.model_fields)) <= variables.keys()


def test_functions_are_built_for_the_runtime_that_they_run_on():
    function = TEMPLATE["Globals"]["Function"]
    assert function["Runtime"] == f"python{PYTHON_VERSION}"
    assert function["Architectures"] == [PLATFORM.partition("-")[0]]


def test_every_function_fits_an_account_that_allows_only_512_mb():
    sizes = [
        each["Properties"]["MemorySize"]
        for each in TEMPLATE["Resources"].values()
        if each["Type"] == "AWS::Serverless::Function"
    ]
    assert len(sizes) == 7
    assert all(size == 512 or size[:2] == ["HasLittleMemory", 512] for size in sizes)


@pytest.mark.parametrize("name", CONCURRENCY_PARAMETERS)
def test_a_first_deployment_knows_the_range_of_each_concurrency(name):
    declared = TEMPLATE["Parameters"][name]
    assert (declared["MinValue"], declared["Default"]) == (MIN_CONCURRENCY, DEFAULT_CONCURRENCY)


@pytest.mark.parametrize("name", ["Agent", "Runner"])
def test_workers_know_their_number_and_may_put_a_wake_up_off(name):
    variables = TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]
    mapping = properties(f"{name}WakeUps")
    limit = mapping["ScalingConfig"]["MaximumConcurrency"]
    assert variables[f"ITX_{name.upper()}_CONCURRENCY"] == limit
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]


def test_the_parser_is_allowed_nothing():
    assert properties("ParserFunction")["Role"] == "ParserRole.Arn"
    assert properties("ParserRole").keys() == {"AssumeRolePolicyDocument"}


def test_bedrock_may_be_called_in_the_default_project():
    invoke, look_up = properties("BedrockPolicy")["PolicyDocument"]["Statement"]
    assert invoke["Action"] == ["bedrock:InvokeModel", "bedrock:InvokeModelWithResponseStream"]
    assert any(arn.endswith(":project/default") for arn in invoke["Resource"])
    assert look_up["Action"] == "bedrock:GetInferenceProfile"


def test_the_dashboard_is_json_about_resources_that_exist():
    body, variables = properties("Dashboard")["DashboardBody"]
    assert json.loads(body)["widgets"]
    known = {*TEMPLATE["Resources"], *TEMPLATE["Parameters"], *variables}
    assert set(re.findall(r"\$\{(\w+)[.}]", body)) <= known
