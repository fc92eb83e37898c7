locals {
  outputs = {
    FunctionName           = aws_lambda_function.this.function_name
    FunctionRoleArn        = aws_iam_role.this["function"].arn
    StateMachineArn        = aws_sfn_state_machine.this.arn
    LogGroupName           = aws_cloudwatch_log_group.this.name
    DeploymentLogGroupName = aws_cloudwatch_log_group.this.name
    FailedEventsQueueUrl   = aws_sqs_queue.failed_events.url
  }
}

# Outputs and nothing else, so that the command line's --stack finds this deployment by its name.
resource "aws_cloudformation_stack" "outputs" {
  name = var.name
  tags = var.tags
  template_body = jsonencode({
    Description = "Tells the drainer command where a deployment made by Terraform is."
    Conditions  = { Never = { "Fn::Equals" = ["a", "b"] } }
    Resources   = { Nothing = { Type = "AWS::SNS::Topic", Condition = "Never" } } # a stack must declare one
    Outputs     = { for name, value in local.outputs : name => { Value = value } }
  })
}

output "function_name" {
  description = "What `drainer check` invokes."
  value       = local.outputs.FunctionName
}

output "function_role_arn" {
  description = "Map this to the group node-drainer if the module makes no access entry."
  value       = local.outputs.FunctionRoleArn
}

output "state_machine_arn" {
  description = "Carries on drains that outlast their first invocation."
  value       = local.outputs.StateMachineArn
}

output "log_group_name" {
  description = "The function's log."
  value       = local.outputs.LogGroupName
}

output "deployment_log_group_name" {
  description = "Outlives the module, and names any hook that a destroy left."
  value       = local.outputs.DeploymentLogGroupName
}

output "failed_events_queue_url" {
  description = "Events that were not delivered, or that the function failed on."
  value       = local.outputs.FailedEventsQueueUrl
}
