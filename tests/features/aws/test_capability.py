import secrets

import boto3
import pytest

from itx.features.aws.classification import is_read, reveals_secrets
from itx.features.aws.operations import find_operation
from itx.features.aws.paging import Paging, pagination_of
from itx.features.aws.sessions import AwsIdentity
from itx.features.aws.values import to_aws
from tests.support.web_server import HangUp, Reply

ROLE = "arn:aws:iam::123456789012:role/itx-scripts"
WHO = "ctx.aws.sts.getCallerIdentity()"


@pytest.fixture
def cloud(local_world, moto_env):
    """A world whose project names a role on moto."""
    local_world.restart(**moto_env).ok("PUT", "/aws", {"roleArn": ROLE})
    return local_world


@pytest.fixture
def aws(moto_env):
    return lambda name, **how: boto3.client(name, endpoint_url=moto_env["AWS_ENDPOINT_URL"], **how)


@pytest.fixture
def bucket(aws):
    name = f"b{secrets.token_hex(6)}"
    aws("s3", region_name="us-east-1").create_bucket(Bucket=name)
    return name


def approved(world, code):
    assert world.run(code)["status"] == "waiting"
    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"})
    world.settle()
    return world.execution(approval["executionId"])


def test_an_agent_needs_a_grant_and_then_acts_as_the_role_under_its_own_name(cloud):
    assert cloud.error(WHO, agent="oncall")["code"] == "NOT_FOUND"

    cloud.ok("PUT", "/agents/oncall/settings", {"grants": {"capabilities": ["aws"]}})

    arn = cloud.result(WHO, agent="oncall")["Arn"]
    assert arn.endswith(":assumed-role/itx-scripts/oncall@itx.default")
    assert len(AwsIdentity("default", "a" * 100, ROLE).session_name) == 64


def test_with_no_role_nothing_is_called(cloud):
    cloud.ok("DELETE", "/aws")

    error = cloud.error(WHO)

    assert (error["code"], "itx connect aws" in error["message"]) == ("OFFLINE", True)


def test_a_role_that_cannot_be_assumed_says_what_it_must_trust(cloud, web):
    denied = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    web.route("/", Reply(403, denied))

    error = cloud.restart(AWS_ENDPOINT_URL_STS=web.url()).error("ctx.aws.s3.listBuckets()")

    assert (error["code"], "itx:default" in error["message"]) == ("OFFLINE", True)


def test_the_runners_own_role_is_refused(cloud, aws):
    own = aws("sts").assume_role(RoleArn=ROLE, RoleSessionName="runner")["Credentials"]
    cloud.restart(AWS_ACCESS_KEY_ID=own["AccessKeyId"], AWS_SESSION_TOKEN=own["SessionToken"])

    assert "runner's own role" in cloud.error(WHO)["message"]


def test_logs_are_read_in_the_chosen_region_under_any_spelling(cloud, aws):
    logs, group = aws("logs", region_name="us-west-2"), secrets.token_hex(6)
    logs.create_log_group(logGroupName=group)
    read = f"ctx.aws.CloudWatchLogs.filter_log_events({{ LogGroupName: '{group}' }}, vars)"

    assert cloud.result(f"(ctx, vars) => {read}", vars={"region": "us-west-2"})["events"] == []
    missing = cloud.error(f"(ctx, vars) => {read}", vars={})
    assert (missing["code"], missing["details"]["awsCode"]) == (
        "NOT_FOUND",
        "ResourceNotFoundException",
    )


def test_reads_join_their_pages_and_say_when_they_are_cut(cloud, aws, bucket):
    for key in "abcde":
        aws("s3").put_object(Bucket=bucket, Key=key, Body=b"")

    whole, cut, rest, few = cloud.result(
        f"const params = {{ Bucket: '{bucket}', MaxKeys: 2 }}, list = ctx.aws.s3.listObjectsV2;"
        "const cut = await list(params, { pages: 2 });"
        "return [await list(params, { pages: 9 }), cut, await list({ ...params, ...cut.next }),"
        " await list(params)]"
    )

    keys = ["".join(item["Key"] for item in each["Contents"]) for each in (whole, cut, rest, few)]
    assert keys == ["abcde", "abcd", "e", "ab"]
    assert [each.get("truncated") for each in (whole, cut, rest, few)] == [None, True, None, True]
    assert whole["Contents"][0]["LastModified"].endswith("Z")


def test_a_write_waits_for_approval_and_bytes_come_back_as_they_went(cloud, bucket):
    where = f"Bucket: '{bucket}', Key: 'k'"

    assert approved(cloud, f"ctx.aws.s3.PutObject({{ {where}, Body: new Uint8Array([255]) }})")[
        "ok"
    ]

    assert cloud.result(f"ctx.aws.s3.getObject({{ {where} }})")["Body"] == {"base64": "/w=="}


def test_a_time_may_be_a_date_or_milliseconds(cloud, aws):
    space = secrets.token_hex(6)
    point = {"MetricName": "Errors", "Value": 7, "Timestamp": cloud.clock.now() - 60}
    aws("cloudwatch").put_metric_data(Namespace=space, MetricData=[point])

    found = cloud.result(
        f"ctx.aws.cloudwatch.getMetricStatistics({{ Namespace: '{space}', MetricName: 'Errors',"
        " StartTime: new Date(Date.now() - 600_000), EndTime: Date.now(), Period: 600,"
        " Statistics: ['Sum'] })"
    )

    assert [point["Sum"] for point in found["Datapoints"]] == [7]


@pytest.mark.parametrize("given", ["2027-01-15T08:00:00.000Z", 1_800_000_000_000])
def test_logs_get_their_times_in_the_unit_of_each_operation(given):
    def sent(name):
        shape = find_operation("logs", name).model.input_shape
        return to_aws(to_aws({"startTime": given}, shape, name), shape, name)["startTime"]

    assert (sent("filterLogEvents"), sent("startQuery")) == (1_800_000_000_000, 1_800_000_000)


def test_what_the_client_fills_in_is_not_demanded(cloud):
    cloud.run("ctx.aws.s3.copyObject({ Bucket: 'b', Key: 'k', CopySource: { Bucket: 'a' } })")
    cloud.run("ctx.aws.efs.createFileSystem()")

    assert len(cloud.approvals()) == 2


def test_a_rule_sees_the_canonical_path(cloud):
    cloud.ok("PUT", "/approval-rules", {"rules": [{"path": "aws.logs.*"}]})

    cloud.run("ctx.aws.cloudwatchLogs.DescribeLogGroups()")

    assert cloud.approvals()[0]["path"] == ["aws", "logs", "describeLogGroups"]


def test_a_write_whose_answer_is_lost_is_sent_once(cloud, web):
    def hang_up(request):
        raise HangUp

    web.route("/", hang_up)
    cloud.restart(AWS_ENDPOINT_URL_ECS=web.url())

    done = approved(cloud, "ctx.aws.ecs.updateService({ service: 'api' })")

    assert (done["error"]["code"], len(web.requests)) == ("OUTCOME_UNKNOWN", 1)


def test_bad_calls_are_refused_before_anyone_is_asked(cloud, web):
    calls = [
        "s3.generatePresignedUrl({})",
        "nope.listThings()",
        "s3.deleteBucket({ Buckit: 'b' })",
        "ecs.updateService({ cluster: 'no service' })",
        "ecs.updateService({ service: 'a', desiredCount: 'two' })",
        "ecs.updateService({ service: 'a', Service: 'b' })",
        "s3.listBuckets({}, { region: 'not/a/region' })",
        f"s3.listBuckets({{}}, {{ endpoint: '{web.url()}' }})",
        f"machinelearning.predict({{ PredictEndpoint: '{web.url()}' }})",
    ]

    codes = cloud.result(
        f"Promise.all([{', '.join(f'ctx.aws.{call}.catch((e) => e.code)' for call in calls)}])"
    )

    assert codes == ["NOT_FOUND"] * 2 + ["BAD_REQUEST"] * 6 + ["FORBIDDEN"]
    assert web.requests == []


def test_operations_are_described_and_found(cloud):
    service, operation, found = cloud.result(
        "Promise.all([ctx.describe('aws.logs'), ctx.describe('aws.logs.filterLogEvents'),"
        " ctx.search('filter log events')])"
    )

    assert "ctx.aws.logs.createLogGroup({ logGroupName, … })" in service["declarations"]
    assert "filterPattern?: string" in operation["declarations"]
    assert found[0]["call"] == "ctx.aws.logs.filterLogEvents"


def is_held(call, **params):
    operation = find_operation(*call.split("."))
    return not is_read(operation) or reveals_secrets(operation, params)


def test_everyday_reads_run_freely():
    calls = """logs.filterLogEvents logs.startQuery ec2.describeInstances s3.listObjectsV2
        s3.getObject ecs.describeServices rds.describeDBInstances dynamodb.query ssm.getParameter
        cloudwatch.getMetricData secretsmanager.listSecrets sts.getCallerIdentity
        elbv2.describeListeners cloudformation.describeStacks sqs.getQueueAttributes
        sqs.getQueueUrl eks.describeCluster apigateway.getResources rds.downloadDBLogFilePortion"""

    assert [call for call in calls.split() if is_held(call)] == []
    assert not is_held("ec2.describeInstanceAttribute", Attribute="instanceType")


def test_changes_and_reads_of_secrets_are_held():
    calls = """ecs.updateService sqs.receiveMessage lambda.invoke kms.decrypt sts.assumeRole
        stepfunctions.getActivityTask secretsmanager.getSecretValue ecr.getAuthorizationToken
        secretsmanager.batchGetSecretValue sts.getSessionToken lambda.getFunctionConfiguration
        lambda.listFunctions ecs.describeTaskDefinition ec2.describeLaunchTemplateVersions
        ec2.getPasswordData cognito-idp.describeUserPoolClient sso.getRoleCredentials
        appsync.listApiKeys apigateway.getUsagePlanKeys codepipeline.listWebhooks ivs.getStreamKey
        directconnect.describeVirtualInterfaces apprunner.describeService pinpoint.getGcmChannel
        cognito-idp.describeIdentityProvider datazone.getIamPortalLoginUrl
        ecr.getDownloadUrlForLayer kms.getParametersForImport timestream-query.query"""

    assert [call for call in calls.split() if not is_held(call)] == []
    assert is_held("ssm.getParametersByPath", WithDecryption=True)
    assert is_held("ec2.describeInstanceAttribute", Attribute="userData")
    assert is_held("apigateway.getApiKeys", includeValues=True)
    assert is_held("logs.startQuery", queryString="fields unmask(@message)")


def read_pages(service, name, params, pages):
    """`pages` holds each answer, under the values of the parameters that ask for it."""
    config = pagination_of(find_operation(service, name), params)
    paging = Paging(config, params, None)
    return paging.read(lambda asked: dict(pages[tuple(asked.values())]), 10_000, lambda: True)


def test_a_read_for_which_botocore_has_no_paginator_is_whole_too():
    columns = {"GroupDefinitions": [{"Key": "SERVICE"}]}
    pages = {
        (): {**columns, "ResultsByTime": [1], "NextPageToken": "a"},
        ("a",): {**columns, "ResultsByTime": [2]},
    }

    assert read_pages("ce", "getCostAndUsage", {}, pages) == {**columns, "ResultsByTime": [1, 2]}
    assert pagination_of(find_operation("kinesis", "getRecords"), {}) is None


def test_a_page_of_the_same_numbers_is_not_taken_for_a_repeat():
    pages = {
        (): {"Timestamps": ["1st"], "Values": [0.0], "NextToken": "a"},
        ("a",): {"Timestamps": ["2nd"], "Values": [0.0]},
    }

    whole = read_pages("cloudtrail", "listInsightsMetricData", {}, pages)

    assert whole == {"Timestamps": ["1st", "2nd"], "Values": [0.0, 0.0]}


def test_a_limit_counts_whichever_list_holds_the_items():
    folders = [{"Prefix": "a/"}, {"Prefix": "b/"}]
    pages = {(2,): {"CommonPrefixes": folders, "IsTruncated": True, "NextContinuationToken": "t"}}

    part = read_pages("s3", "listObjectsV2", {"MaxKeys": 2}, pages)

    assert (part["CommonPrefixes"], part["next"]) == (folders, {"ContinuationToken": "t"})


def test_a_log_stream_is_whole_and_in_order_from_either_end():
    def page(events, back, forward):
        return {"events": events, "nextBackwardToken": back, "nextForwardToken": forward}

    older, newer = page([1], "b/1", "f/1"), page([2], "b/2", "f/2")
    from_end = {(): newer, ("b/2",): older, ("b/1",): page([], "b/1", "f/0")}
    from_head = {(True,): older, (True, "f/1"): newer, (True, "f/2"): page([], "b/3", "f/2")}

    whole = page([1, 2], "b/1", "f/2")
    assert read_pages("logs", "getLogEvents", {}, from_end) == whole
    assert read_pages("logs", "getLogEvents", {"startFromHead": True}, from_head) == whole
