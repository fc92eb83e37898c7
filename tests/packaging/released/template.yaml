AWSTemplateFormatVersion: "2010-09-09"
Transform:
  - AWS::LanguageExtensions
  - AWS::Serverless-2016-10-31
Description: Drains Kubernetes nodes before Auto Scaling or a spot reclaim takes their instances.

Parameters:
  ClusterName:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9A-Za-z][-A-Za-z0-9_]{0,99})?$
    Description: The EKS cluster. Leave empty only with a kubeconfig in S3.
  AutoScalingGroups:
    Type: CommaDelimitedList
    # `sam build` needs a default here, and the rule below refuses it.
    Default: REPLACE-ME
    Description: Up to 25 groups that this stack owns. A trailing * needs CreateHooks=false.
  LifecycleHookName:
    Type: String
    Default: node-drainer
    AllowedPattern: ^[-A-Za-z0-9_/]{1,255}$
    Description: The only hook that is answered.
  CreateHooks:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: false if Terraform or eksctl makes the hooks.
  HeartbeatTimeoutSeconds:
    Type: Number
    Default: 600
    MinValue: 180
    MaxValue: 7200
    Description: How long a hook waits with no heartbeat. A drain can last 100 times this.
  CreateAccessEntry:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: false for a cluster that has only the aws-auth ConfigMap.
  KubeConfigBucket:
    Type: String
    Default: ""
    AllowedPattern: ^([-A-Za-z0-9_.]{3,255})?$
    Description: The bucket of a kubeconfig, for a cluster that is not EKS.
  KubeConfigObject:
    Type: String
    Default: ""
    Description: That kubeconfig's key.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: For a private endpoint. They need a route to AWS's APIs too.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Groups that the cluster's endpoint admits on port 443.
  DrainTimeoutSeconds:
    Type: Number
    Default: 3600
    MinValue: 1
    MaxValue: 172800
    Description: How long a drain may take, from the event's time.
  HandoffAfterSeconds:
    Type: Number
    Default: 60
    MinValue: 0
    MaxValue: 172800
    Description: When the first invocation hands off to Step Functions.
  TimeoutResult:
    Type: String
    Default: CONTINUE
    AllowedValues: [CONTINUE, ABANDON]
    Description: How the hook is completed when a drain times out.
  PodSelector:
    Type: String
    Default: ""
    MaxLength: 4096
    Description: A label selector in kubectl's syntax. Other pods are skipped.
  DryRun:
    Type: String
    # Empty, not false: `sam local` passes the default on, and must stay a dry run.
    Default: ""
    AllowedValues: ["", "true", "false"]
    Description: true reports the plan and changes nothing.
  OnDeadline:
    Type: String
    Default: leave
    AllowedValues: [leave, delete]
    Description: delete goes past budgets at the last moment, and needs k8s/rbac-delete.yaml.
  OnRebalance:
    Type: String
    Default: ignore
    AllowedValues: [ignore, cordon, drain]
    Description: What a rebalance recommendation does.
  RunningJobs:
    Type: String
    Default: evict
    AllowedValues: [evict, wait]
    Description: wait lets Jobs run until they end or the deadline nears.
  WaitNamespaces:
    Type: String
    Default: ""
    AllowedPattern: ^[-a-z0-9*?\[\]!, ]*$
    Description: Globs of namespaces whose pods are left to finish.
  SkipNamespaces:
    Type: String
    Default: ""
    AllowedPattern: ^[-a-z0-9*?\[\]!, ]*$
    Description: Globs of namespaces whose pods are left alone.
  Surge:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Start a blocked single replica's replacement first. Needs k8s/rbac-surge.yaml.
  ExcludeFromLoadBalancers:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Set the standard exclusion label once no pod is held back.
  WaitForTargetGroups:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Hold the hook until the cluster's target groups have let the instance go.
  NotificationTopicArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[^:]+:sns:.+)?$
    Description: An SNS topic for verdicts and alarms.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: The function's. One bundle serves both.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1827, 3653]
    Description: How long the function's log is kept.

Rules:
  GroupsAreNamed:
    Assertions:
      - Assert: !Not [{"Fn::Contains": [!Ref AutoScalingGroups, REPLACE-ME]}]
        AssertDescription: Set AutoScalingGroups to the groups that this stack owns.
      - Assert: !Not [{"Fn::Contains": [!Ref AutoScalingGroups, ""]}]
        AssertDescription: AutoScalingGroups has an empty name.
  ClusterIsNamed:
    RuleCondition: !Equals [!Ref ClusterName, ""]
    Assertions:
      - Assert: !Not [!Equals [!Ref KubeConfigBucket, ""]]
        AssertDescription: Set ClusterName, or KubeConfigBucket and KubeConfigObject.
  KubeConfigIsWhole:
    RuleCondition: !Not [!Equals [!Ref KubeConfigBucket, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref KubeConfigObject, ""]]
        AssertDescription: KubeConfigBucket needs KubeConfigObject.
  KubeConfigHasBucket:
    RuleCondition: !Not [!Equals [!Ref KubeConfigObject, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref KubeConfigBucket, ""]]
        AssertDescription: KubeConfigObject needs KubeConfigBucket.
  VpcIsWhole:
    RuleCondition: !Not [{"Fn::Contains": [!Ref SubnetIds, ""]}]
    Assertions:
      - Assert: !Not [{"Fn::Contains": [!Ref SecurityGroupIds, ""]}]
        AssertDescription: SubnetIds needs SecurityGroupIds.

Conditions:
  IsEks: !Not [!Equals [!Ref ClusterName, ""]]
  HasKubeConfig: !Not [!Equals [!Ref KubeConfigBucket, ""]]
  HasTopic: !Not [!Equals [!Ref NotificationTopicArn, ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  MakesHooks: !Equals [!Ref CreateHooks, "true"]
  MakesAccessEntry: !And [!Condition IsEks, !Equals [!Ref CreateAccessEntry, "true"]]
  IgnoresRebalance: !Equals [!Ref OnRebalance, ignore]
  WaitsForTargetGroups: !Equals [!Ref WaitForTargetGroups, "true"]

Resources:
  Function:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: src
      Handler: drainer.handler.lambda_handler
      Runtime: python3.13
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 300
      Role: !GetAtt FunctionRole.Arn
      LoggingConfig:
        LogGroup: !Ref LogGroup
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Ref SubnetIds
          SecurityGroupIds: !Ref SecurityGroupIds
        - !Ref AWS::NoValue
      Environment:
        Variables:
          CLUSTER_NAME: !Ref ClusterName
          KUBECONFIG: "" # `sam local` drops a variable that is not declared
          KUBE_CONFIG_BUCKET: !Ref KubeConfigBucket
          KUBE_CONFIG_OBJECT: !Ref KubeConfigObject
          AUTO_SCALING_GROUPS: !Join [",", !Ref AutoScalingGroups]
          LIFECYCLE_HOOK_NAME: !Ref LifecycleHookName
          # Built from its name, because a Ref would be circular.
          STATE_MACHINE_ARN: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}
          NOTIFICATION_TOPIC_ARN: !Ref NotificationTopicArn
          DRAIN_TIMEOUT_SECONDS: !Ref DrainTimeoutSeconds
          HANDOFF_AFTER_SECONDS: !Ref HandoffAfterSeconds
          TIMEOUT_RESULT: !Ref TimeoutResult
          POD_SELECTOR: !Ref PodSelector
          DRY_RUN: !Ref DryRun
          ON_DEADLINE: !Ref OnDeadline
          ON_REBALANCE: !Ref OnRebalance
          RUNNING_JOBS: !Ref RunningJobs
          WAIT_NAMESPACES: !Ref WaitNamespaces
          SKIP_NAMESPACES: !Ref SkipNamespaces
          SURGE: !Ref Surge
          EXCLUDE_FROM_LOAD_BALANCERS: !Ref ExcludeFromLoadBalancers
          WAIT_FOR_TARGET_GROUPS: !Ref WaitForTargetGroups
      EventInvokeConfig:
        # A notice that is hours old may be of an instance that has come back.
        MaximumEventAgeInSeconds: 900
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure:
            Type: SQS
            Destination: !GetAtt FailedEvents.Arn
      Events:
        # The function picks its own groups: a pattern cannot be built from names with a *.
        Terminate:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]
              detail:
                LifecycleHookName: [!Ref LifecycleHookName]
            DeadLetterConfig:
              Arn: !GetAtt FailedEvents.Arn
            RetryPolicy:
              MaximumEventAgeInSeconds: 900
        Spot:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]
            DeadLetterConfig:
              Arn: !GetAtt FailedEvents.Arn
            RetryPolicy:
              MaximumEventAgeInSeconds: 120
        Rebalance:
          Type: EventBridgeRule
          Properties:
            State: !If [IgnoresRebalance, DISABLED, ENABLED]
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance Rebalance Recommendation]
            DeadLetterConfig:
              Arn: !GetAtt FailedEvents.Arn
            RetryPolicy:
              MaximumEventAgeInSeconds: 900
        BackInService:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance Launch Successful]
              detail:
                Origin: [WarmPool]
                Destination: [AutoScalingGroup]
            DeadLetterConfig:
              Arn: !GetAtt FailedEvents.Arn
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(2 minutes)
            DeadLetterConfig:
              Arn: !GetAtt FailedEvents.Arn
            RetryPolicy:
              MaximumEventAgeInSeconds: 120

  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  FunctionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns: !If
        - InVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: drain
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: LambdaLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Sid: LambdaFailureDestination
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailedEvents.Arn
              - Sid: ReadsThatCannotBeScoped
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeAutoScalingInstances
                  - autoscaling:DescribeLifecycleHooks
                  - autoscaling:DescribeWarmPool
                  - ec2:DescribeInstances
                Resource: "*"
              - Sid: OurHooks
                Effect: Allow
                Action:
                  - autoscaling:CompleteLifecycleAction
                  - autoscaling:RecordLifecycleActionHeartbeat
                # Join's delimiter must be a literal, so the condition pins the region.
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                    - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Ref AutoScalingGroups]
                Condition:
                  StringEquals: {"aws:RequestedRegion": !Ref "AWS::Region"}
              - Sid: HandOff
                Effect: Allow
                Action: [states:StartExecution, states:ListExecutions]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}
              - Sid: OneExecution
                Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}:*
              - !If
                - IsEks
                - Sid: Cluster
                  Effect: Allow
                  Action: eks:DescribeCluster
                  Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
                - !Ref AWS::NoValue
              - !If
                - HasKubeConfig
                - Sid: KubeConfig
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Sub arn:${AWS::Partition}:s3:::${KubeConfigBucket}/${KubeConfigObject}
                - !Ref AWS::NoValue
              - !If
                - WaitsForTargetGroups
                - Sid: TargetGroups
                  Effect: Allow
                  Action:
                    - elasticloadbalancing:DescribeTags
                    - elasticloadbalancing:DescribeTargetGroups
                    - elasticloadbalancing:DescribeTargetHealth
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - HasTopic
                - Sid: Verdicts
                  Effect: Allow
                  Action: sns:Publish
                  Resource: !Ref NotificationTopicArn
                - !Ref AWS::NoValue

  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Ref AWS::StackName
      Type: STANDARD
      DefinitionUri: statemachine/drain.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        FunctionArn: !GetAtt Function.Arn
      Role: !GetAtt StateMachineRole.Arn

  StateMachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: drain
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Drain
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt Function.Arn
              - Sid: OurHooks
                Effect: Allow
                Action:
                  - autoscaling:CompleteLifecycleAction
                  - autoscaling:RecordLifecycleActionHeartbeat
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                    - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Ref AutoScalingGroups]
                Condition:
                  StringEquals: {"aws:RequestedRegion": !Ref "AWS::Region"}

  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: MakesAccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt FunctionRole.Arn
      KubernetesGroups: [node-drainer]

  # DependsOn cannot name a resource that may not exist; a Ref inside If can.
  AccessIsReady:
    Type: AWS::CloudFormation::WaitConditionHandle
    Metadata:
      AccessEntry: !If [MakesAccessEntry, !Ref AccessEntry, none]

  Fn::ForEach::Hooks:
    - Group
    - !Ref AutoScalingGroups
    - Hook&{Group}:
        Type: AWS::AutoScaling::LifecycleHook
        Condition: MakesHooks
        # Made last and deleted first: a hook that nothing answers stalls every scale-in.
        DependsOn:
          - AccessIsReady
          - StateMachine
          - FunctionTerminatePermission
          - FunctionSweepPermission
        Properties:
          AutoScalingGroupName: !Ref Group
          LifecycleHookName: !Ref LifecycleHookName
          LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          HeartbeatTimeout: !Ref HeartbeatTimeoutSeconds
          DefaultResult: !Ref TimeoutResult

  FailedEvents:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  FailedEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref FailedEvents]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt FailedEvents.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt FunctionTerminate.Arn
                  - !GetAtt FunctionSpot.Arn
                  - !GetAtt FunctionRebalance.Arn
                  - !GetAtt FunctionBackInService.Arn
                  - !GetAtt FunctionSweep.Arn

  TimedOutAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A drain reached its deadline with something left. Its verdict in the log says what.
      Namespace: NodeDrainer
      MetricName: TimedOut
      Dimensions: [{Name: service, Value: !Ref Function}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref NotificationTopicArn], !Ref "AWS::NoValue"]

  ForcedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Pods were deleted past their budgets.
      Namespace: NodeDrainer
      MetricName: PodsForced
      Dimensions: [{Name: service, Value: !Ref Function}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref NotificationTopicArn], !Ref "AWS::NoValue"]

  FailedExecutionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The function was still failing at a drain's deadline.
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref NotificationTopicArn], !Ref "AWS::NoValue"]

  UndeliveredEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event did not reach the function, or the function failed on it. It is in the queue.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesSent
      Dimensions: [{Name: QueueName, Value: !GetAtt FailedEvents.QueueName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref NotificationTopicArn], !Ref "AWS::NoValue"]

  FailedChecksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: For ten minutes every sweep has failed a check. Run drainer check.
      Namespace: NodeDrainer
      MetricName: FailedChecks
      Dimensions: [{Name: service, Value: !Ref Function}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref NotificationTopicArn], !Ref "AWS::NoValue"]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${TimedOutAlarm.Arn}", "${ForcedAlarm.Arn}", "${FailedExecutionsAlarm.Arn}",
            "${UndeliveredEventsAlarm.Arn}", "${FailedChecksAlarm.Arn}"]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Outcomes", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["NodeDrainer", "Drained", "service", "${Function}"],
              ["NodeDrainer", "NoNode", "service", "${Function}"],
              ["NodeDrainer", "Stuck", "service", "${Function}"],
              ["NodeDrainer", "TimedOut", "service", "${Function}"],
              ["NodeDrainer", "Ended", "service", "${Function}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Seconds from notice to verdict", "region": "${AWS::Region}", "stat": "p50", "period": 300, "metrics": [
              ["NodeDrainer", "DrainSeconds", "service", "${Function}"],
              ["NodeDrainer", "DrainSeconds", "service", "${Function}", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Pods", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["NodeDrainer", "PodsEvicted", "service", "${Function}"],
              ["NodeDrainer", "PodsForced", "service", "${Function}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Trouble", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["NodeDrainer", "FailedChecks", "service", "${Function}"],
              ["NodeDrainer", "DrainsRecovered", "service", "${Function}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Function}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Function}"]]}},
          {"type": "log", "width": 24, "height": 8, "properties": {
            "title": "Verdicts", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${LogGroup}' | filter ispresent(verdict.outcome) | fields @timestamp, instance_id, node, verdict.duration_seconds, message | sort @timestamp desc | limit 50"}}
        ]}

Outputs:
  FunctionName:
    Description: What `drainer check` invokes.
    Value: !Ref Function
  FunctionRoleArn:
    Description: Map this to the group node-drainer if the stack makes no access entry.
    Value: !GetAtt FunctionRole.Arn
  StateMachineArn:
    Description: Carries on drains that outlast their first invocation.
    Value: !Ref StateMachine
  LogGroupName:
    Description: The function's log.
    Value: !Ref LogGroup
  FailedEventsQueueUrl:
    Description: Events that were not delivered, or that the function failed on.
    Value: !Ref FailedEvents
