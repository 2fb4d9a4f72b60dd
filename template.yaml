AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: itx, a runtime for LLM agents that act by writing code.

Parameters:
  Stage:
    Description: Tells this stack from others in the account.
    Type: String
    Default: dev
    AllowedPattern: "[a-z][a-z0-9-]{0,19}"
  Model:
    Description: bedrock:ID, anthropic:ID or openai:ID. An API key goes in the settings secret.
    Type: String
    Default: ""
    AllowedPattern: "((bedrock|anthropic|openai):.+)?"
  ModelBaseUrl:
    Description: The model's server, if it is not the provider's own.
    Type: String
    Default: ""
  PublicUrl:
    Description: The address in links, if a domain of your own is in front of the API.
    Type: String
    Default: ""
    AllowedPattern: "(https://.*[^/])?"
  EgressAllow:
    Description: Private hosts that scripts may reach, as host or host:port, separated by commas.
    Type: String
    Default: ""
  AllowedOrigins:
    Description: Origins whose web pages may call the API, as https://host, separated by commas.
    Type: String
    Default: ""
    AllowedPattern: '( *(\*|[A-Za-z][A-Za-z0-9+.-]*://[A-Za-z0-9._-]+(:[0-9]{1,5})?/?) *(,|$))*'
  SubnetIds:
    Description: >-
      Subnets that give the runner a private network. They need a NAT gateway, since the runner
      also calls AWS and the internet.
    Type: CommaDelimitedList
    Default: ""
  SecurityGroupIds:
    Description: The runner's security groups in those subnets.
    Type: CommaDelimitedList
    Default: ""
  AssumableRoleArns:
    Description: The roles that projects may name for ctx.aws. An ARN may hold wildcards.
    Type: CommaDelimitedList
    Default: ""
  AgentConcurrency:
    Description: >-
      The most model requests at once. With RunnerConcurrency, keep it under the account's Lambda
      quota, or busy workers leave no room to answer Slack.
    Type: Number
    Default: 50
    MinValue: 2
    MaxValue: 1000
  RunnerConcurrency:
    Description: The most executions at once.
    Type: Number
    Default: 50
    MinValue: 2
    MaxValue: 1000
  MaxMemoryMb:
    Description: >-
      The most memory that a function gets. Some new accounts allow only 512, which makes the
      functions slower and leaves a script 96 MB.
    Type: Number
    Default: 3008
    AllowedValues: [512, 3008]
  RequestsPerSecond:
    Description: The rate past which each of the API's four routes answers 429.
    Type: Number
    Default: 100
    MinValue: 1
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731]
  AlarmEmail:
    Description: An address to subscribe to the alarms.
    Type: String
    Default: ""
  RestoredTable:
    Description: The name of a table restored from a backup, to use in place of the stack's own.
    Type: String
    Default: ""

Conditions:
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasSubnets: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasAssumableRoles: !Not [!Equals [!Join ["", !Ref AssumableRoleArns], ""]]
  HasRestoredTable: !Not [!Equals [!Ref RestoredTable, ""]]
  HasLittleMemory: !Equals [!Ref MaxMemoryMb, "512"]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    Handler: handler.handler
    Tracing: Active
    LoggingConfig:
      LogGroup: !Ref FunctionLogs
    Environment:
      Variables:
        ITX_STAGE: !Ref Stage
        ITX_TABLE: !If [HasRestoredTable, !Ref RestoredTable, !Ref Table]
        ITX_BUCKET: !Ref Bucket
        ITX_TURNS_QUEUE: !Ref TurnsQueue
        ITX_EXECUTIONS_QUEUE: !Ref ExecutionsQueue
        ITX_ROOT_KEY_SECRET: !Ref RootKeySecret
        ITX_SETTINGS_SECRET: !Ref SettingsSecret
        ITX_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt HttpApi.ApiEndpoint]
        ITX_MODEL: !Ref Model
        ITX_MODEL_BASE_URL: !Ref ModelBaseUrl
        ITX_EGRESS_ALLOW: !Ref EgressAllow
        ITX_AGENT_CONCURRENCY: !Ref AgentConcurrency
        ITX_RUNNER_CONCURRENCY: !Ref RunnerConcurrency
        ITX_ALLOWED_ORIGINS: !Ref AllowedOrigins
        # A script must meet its own limit before Lambda kills the runner for lack of memory.
        ITX_MAX_SCRIPT_MEMORY_MB: !If [HasLittleMemory, "96", ""]
        ITX_MAX_PARSER_MEMORY_MB: !If [HasLittleMemory, "320", ""]
        POWERTOOLS_SERVICE_NAME: itx
        POWERTOOLS_METRICS_NAMESPACE: !Sub itx/${Stage}

Resources:
  # Functions

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: The HTTP API and the console
      CodeUri: functions/api
      MemorySize: !If [HasLittleMemory, 512, 1024]
      Timeout: 30
      Policies:
        - !Ref BasePolicy
        - !Ref DataPolicy
        - !Ref AdminTokenPolicy
        - !Ref ParserPolicy
      Environment:
        Variables:
          ITX_ADMIN_TOKEN_SECRET: !Ref AdminTokenSecret
          ITX_PARSER_FUNCTION: !Ref ParserFunction

  WebhooksFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: Slack's events and other services' webhooks
      CodeUri: functions/webhooks
      # A whole CPU, because Slack waits only three seconds, cold start included.
      MemorySize: !If [HasLittleMemory, 512, 1769]
      Timeout: 30
      Policies:
        - !Ref BasePolicy
        - !Ref DataPolicy

  McpFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: The MCP server
      CodeUri: functions/mcp
      MemorySize: !If [HasLittleMemory, 512, 1024]
      Timeout: 30
      Policies:
        - !Ref BasePolicy
        - !Ref DataPolicy
        - !Ref AdminTokenPolicy
        - !Ref ParserPolicy
      Environment:
        Variables:
          ITX_ADMIN_TOKEN_SECRET: !Ref AdminTokenSecret
          ITX_PARSER_FUNCTION: !Ref ParserFunction

  AgentFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: Model requests
      CodeUri: functions/agent
      MemorySize: !If [HasLittleMemory, 512, 1024]
      Timeout: 900
      Policies:
        - !Ref BasePolicy
        - !Ref DataPolicy
        - !Ref BedrockPolicy
        - !Ref ParserPolicy
        - Statement:
            - Effect: Allow
              Action:
                - sqs:ChangeMessageVisibility
                - sqs:DeleteMessage
                - sqs:GetQueueAttributes
                - sqs:ReceiveMessage
              Resource: !GetAtt TurnsQueue.Arn
      Environment:
        Variables:
          ITX_PARSER_FUNCTION: !Ref ParserFunction
      # Workers wake each other, and Lambda would otherwise stop the chain at 16.
      RecursiveLoop: Allow

  # SAM's own SQS event would let a function read every queue in the account.
  AgentWakeUps:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref AgentFunction
      EventSourceArn: !GetAtt TurnsQueue.Arn
      BatchSize: 1
      # A worker puts a wake-up off by hiding it and naming it as a failed item.
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref AgentConcurrency

  RunnerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: Scripts
      CodeUri: functions/runner
      MemorySize: !If [HasLittleMemory, 512, 3008]
      Timeout: 900
      Policies:
        - !Ref BasePolicy
        - !Ref DataPolicy
        - !Ref BedrockPolicy
        - !Ref ParserPolicy
        - Statement:
            - Effect: Allow
              Action:
                - sqs:ChangeMessageVisibility
                - sqs:DeleteMessage
                - sqs:GetQueueAttributes
                - sqs:ReceiveMessage
              Resource: !GetAtt ExecutionsQueue.Arn
            - !If
              - HasAssumableRoles
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Ref AssumableRoleArns
              - !Ref AWS::NoValue
      Environment:
        Variables:
          ITX_PARSER_FUNCTION: !Ref ParserFunction
      VpcConfig: !If
        - HasSubnets
        - SubnetIds: !Ref SubnetIds
          SecurityGroupIds: !Ref SecurityGroupIds
        - !Ref AWS::NoValue
      RecursiveLoop: Allow

  RunnerWakeUps:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref RunnerFunction
      EventSourceArn: !GetAtt ExecutionsQueue.Arn
      BatchSize: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref RunnerConcurrency

  TickFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: Wakes whatever is due
      CodeUri: functions/tick
      MemorySize: 512
      Timeout: 60
      Policies:
        - !Ref BasePolicy
      # The next tick is the retry.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 60
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  ParserFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: .
      WorkingDirectory: .
    Properties:
      Description: Reads and writes file formats, with no permissions
      CodeUri: functions/parser
      MemorySize: !If [HasLittleMemory, 512, 2048]
      Timeout: 120
      Role: !GetAtt ParserRole.Arn
      Tracing: PassThrough

  # Permissions. SAM adds AWS's managed policies for logs, traces and joining a VPC.

  # It has no policy, not even for logs, since a hostile file may take the function over.
  ParserRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole

  ParserPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Have a file parsed
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt ParserFunction.Arn

  BasePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the settings, put off timers and send wake-ups
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:Query]
            Resource: !If
              - HasRestoredTable
              - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}
              - !GetAtt Table.Arn
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt TurnsQueue.Arn, !GetAtt ExecutionsQueue.Arn]
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !GetAtt SettingsSecret.Id

  DataPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Use the table, large values and the root key
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - dynamodb:BatchGetItem
              - dynamodb:ConditionCheckItem
              - dynamodb:DeleteItem
              - dynamodb:UpdateItem
            Resource: !If
              - HasRestoredTable
              - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}
              - !GetAtt Table.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bucket.Arn}/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !GetAtt RootKeySecret.Id

  AdminTokenPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Recognise the admin token
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !GetAtt AdminTokenSecret.Id

  BedrockPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Call models on Bedrock
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - bedrock:InvokeModel
              - bedrock:InvokeModelWithResponseStream
            Resource:
              # An inference profile passes a request on to a model in another region.
              - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:application-inference-profile/*
              # Every request also belongs to a project, and itx names none.
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/default
          - Effect: Allow
            Action: bedrock:GetInferenceProfile
            Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:application-inference-profile/*

  # Data, which outlives the stack

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expiresAt, Enabled: true}
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # A browser sends and fetches large files here. A presigned URL is the only authority.
      CorsConfiguration:
        CorsRules:
          - {AllowedMethods: [GET, PUT], AllowedOrigins: ["*"], AllowedHeaders: [content-type]}
      # A deleted value can be brought back for as long as the row that pointed to it can.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 35}
            ExpiredObjectDeleteMarker: true
          # Large files pass through here: uploads, and those going to and from the parser.
          - Status: Enabled
            Prefix: transfers/
            ExpirationInDays: 1
            NoncurrentVersionExpiration: {NoncurrentDays: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  RootKeySecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The root key of itx. Changing it makes every stored secret unreadable.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  SettingsSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: A JSON object of itx's settings, such as ITX_MODEL_API_KEY and ITX_SLACK_BOT_TOKEN.
      # Changing this line would overwrite what operators have stored.
      SecretString: "{}"

  AdminTokenSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The admin token of itx.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # Queues. Lambda refuses a visibility timeout below its function's, so the workers shorten it.

  TurnsQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt TurnsDeadLetters.Arn
        maxReceiveCount: 10

  TurnsDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  ExecutionsQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ExecutionsDeadLetters.Arn
        maxReceiveCount: 10

  ExecutionsDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # The HTTP API. SAM's own HttpApi would depend on the functions, which need its address.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: 500
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        # No path, because a shared link is a credential.
        Format: >-
          {"requestId":"$context.requestId","time":"$context.requestTime","ip":"$context.identity.sourceIp","method":"$context.httpMethod","route":"$context.routeKey","status":"$context.status","ms":"$context.responseLatency","error":"$context.integrationErrorMessage"}

  DefaultRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: $default
      Target: !Sub integrations/${ApiIntegration}

  SlackRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /slack/{proxy+}
      Target: !Sub integrations/${WebhooksIntegration}

  WebhooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /webhooks/{proxy+}
      Target: !Sub integrations/${WebhooksIntegration}

  McpRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /mcp
      Target: !Sub integrations/${McpIntegration}

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ApiFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  WebhooksIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt WebhooksFunction.Arn
      PayloadFormatVersion: "2.0"

  WebhooksPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref WebhooksFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  McpIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt McpFunction.Arn
      PayloadFormatVersion: "2.0"

  McpPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref McpFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  # Watching it. The functions share a log group, so one query follows a turn through them all.

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API, Slack's endpoint or MCP is answering with 5xx.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref HttpApi}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching

  AgentErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The agent function is crashing or timing out.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref AgentFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching

  TurnsBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A wake-up has waited longer than any worker runs. Check AgentConcurrency.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt TurnsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200
      TreatMissingData: notBreaching

  TurnsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The agent function failed ten times on one wake-up. Its logs say why.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt TurnsDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  RunnerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The runner function is crashing or timing out.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref RunnerFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching

  ExecutionsBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A wake-up has waited longer than any worker runs. Check RunnerConcurrency.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt ExecutionsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200
      TreatMissingData: notBreaching

  ExecutionsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The runner function failed ten times on one wake-up. Its logs say why.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt ExecutionsDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  TickErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Ticks are failing or have stopped, so sleeps, schedules and retries wait.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching

  WebhooksThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has no room left to answer Slack. Lower the workers' concurrency.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref WebhooksFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  ModelFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Model requests are failing after their retries. `itx doctor` says why.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: !Sub itx/${Stage}
      MetricName: ModelFailures
      Dimensions: [{Name: service, Value: itx}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching

  LoggedErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A function logged an error, such as a failed schedule or a lost delivery.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: !Sub itx/${Stage}
      MetricName: LoggedErrors
      Dimensions: [{Name: service, Value: itx}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Model requests", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["itx/${Stage}", "ModelRequests", "service", "itx"],
                ["itx/${Stage}", "ModelFailures", "service", "itx"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Tokens", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["itx/${Stage}", "Tokens", "service", "itx"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Executions", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["itx/${Stage}", "Executions", "service", "itx"],
                ["itx/${Stage}", "FailedExecutions", "service", "itx"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "From a wake-up to its worker, p99", "region": "${AWS::Region}", "stat": "p99",
              "metrics": [
                ["itx/${Stage}", "WakeDelay", "service", "itx"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Timers and logged errors", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["itx/${Stage}", "TimersFired", "service", "itx"],
                ["itx/${Stage}", "LoggedErrors", "service", "itx"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Requests", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["AWS/ApiGateway", "Count", "ApiId", "${HttpApi}", {"label": "all"}],
                ["AWS/ApiGateway", "4xx", "ApiId", "${HttpApi}", {"label": "4xx"}],
                ["AWS/ApiGateway", "5xx", "ApiId", "${HttpApi}", {"label": "5xx"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["AWS/Lambda", "Errors", "FunctionName", "${ApiFunction}", {"label": "api"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${WebhooksFunction}", {"label": "webhooks"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${McpFunction}", {"label": "mcp"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${AgentFunction}", {"label": "agent"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${RunnerFunction}", {"label": "runner"}],
                ["AWS/Lambda", "Errors", "FunctionName", "${TickFunction}", {"label": "tick"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Duration, p99", "region": "${AWS::Region}", "stat": "p99",
              "metrics": [
                ["AWS/Lambda", "Duration", "FunctionName", "${ApiFunction}", {"label": "api"}],
                ["AWS/Lambda", "Duration", "FunctionName", "${WebhooksFunction}", {"label": "webhooks"}],
                ["AWS/Lambda", "Duration", "FunctionName", "${McpFunction}", {"label": "mcp"}],
                ["AWS/Lambda", "Duration", "FunctionName", "${AgentFunction}", {"label": "agent"}],
                ["AWS/Lambda", "Duration", "FunctionName", "${RunnerFunction}", {"label": "runner"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Workers at once", "region": "${AWS::Region}", "stat": "Maximum",
              "metrics": [
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${AgentFunction}", {"label": "agent"}],
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${RunnerFunction}", {"label": "runner"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Oldest wake-up", "region": "${AWS::Region}", "stat": "Maximum",
              "metrics": [
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${TurnsQueue.QueueName}", {"label": "turns"}],
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${ExecutionsQueue.QueueName}", {"label": "executions"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum",
              "metrics": [
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${TurnsDeadLetters.QueueName}", {"label": "turns"}],
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ExecutionsDeadLetters.QueueName}", {"label": "executions"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Table", "region": "${AWS::Region}", "stat": "Sum",
              "metrics": [
                ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${TableInUse}", {"label": "read units"}],
                ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${TableInUse}", {"label": "write units"}],
                ["AWS/DynamoDB", "TransactionConflict", "TableName", "${TableInUse}", {"label": "conflicts"}],
                ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${TableInUse}", {"label": "throttled writes"}]]}}
          ]}
        - TableInUse: !If [HasRestoredTable, !Ref RestoredTable, !Ref Table]

Outputs:
  ApiUrl:
    Description: The HTTP API and the console (ITX_URL)
    Value: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt HttpApi.ApiEndpoint]
  SlackEventsUrl:
    Description: The Slack app's request URL for events
    Value: !If [HasPublicUrl, !Sub "${PublicUrl}/slack/events", !Sub "${HttpApi.ApiEndpoint}/slack/events"]
  SlackInteractivityUrl:
    Description: The Slack app's request URL for interactivity
    Value: !If [HasPublicUrl, !Sub "${PublicUrl}/slack/interactivity", !Sub "${HttpApi.ApiEndpoint}/slack/interactivity"]
  McpUrl:
    Description: The MCP server
    Value: !If [HasPublicUrl, !Sub "${PublicUrl}/mcp", !Sub "${HttpApi.ApiEndpoint}/mcp"]
  HttpApiId:
    Description: The API to map a domain of your own to
    Value: !Ref HttpApi
  ApiFunctionName:
    Description: Its environment names the table, the bucket, the queues and the secrets
    Value: !Ref ApiFunction
  RunnerRoleArn:
    Description: The principal that a role for ctx.aws must trust
    Value: !GetAtt RunnerFunctionRole.Arn
  AdminTokenSecretArn:
    Description: Holds the admin token (ITX_TOKEN), which `make token` prints
    Value: !Ref AdminTokenSecret
  SettingsSecretArn:
    Description: Holds the secret settings as a JSON object, which `make settings` changes
    Value: !Ref SettingsSecret
  TurnsDeadLettersUrl:
    Description: The wake-ups on which the agent function failed ten times
    Value: !Ref TurnsDeadLetters
  ExecutionsDeadLettersUrl:
    Description: The wake-ups on which the runner function failed ten times
    Value: !Ref ExecutionsDeadLetters
  LogGroupName:
    Description: The logs of every function
    Value: !Ref FunctionLogs
  DashboardUrl:
    Description: Requests, errors, queues and the table
    Value: !Sub https://${AWS::Region}.console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}
