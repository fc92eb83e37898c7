# The same settings as template.yaml. docs/settings.md explains them.

variable "name" {
  description = "Names all that the module makes, and marks its hooks. One for each cluster in a region."
  type        = string
  default     = "node-drainer"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z][-A-Za-z0-9]{0,35}$", var.name))
    error_message = "name takes up to 36 letters, digits and hyphens, starting with a letter."
  }
}

variable "bundle" {
  description = "The zip that `make bundle` gives. Unset, it is taken from dist/ beside this module."
  type        = string
  default     = null
}

variable "tags" {
  description = "Put on all that the module makes."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "cluster_name" {
  description = "The EKS cluster. Leave empty only with a kubeconfig in S3."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^([0-9A-Za-z][-\\w]{0,99})?$", var.cluster_name))
    error_message = "cluster_name takes an EKS cluster's name, not its ARN."
  }

  validation {
    condition     = var.cluster_name != "" || var.kube_config_bucket != ""
    error_message = "cluster_name must be set, or else kube_config_bucket and kube_config_object."
  }
}

variable "auto_scaling_groups" {
  description = "Up to 25 groups to manage, each of which may end in *."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(var.auto_scaling_groups) <= 25
    error_message = "auto_scaling_groups takes up to 25 names. Use group_tags for more."
  }

  validation {
    condition     = alltrue([for each in var.auto_scaling_groups : can(regex("^([^,*?]+\\*?|\\*)$", each))])
    error_message = "auto_scaling_groups takes one name an item, which may end in *."
  }

  validation {
    condition     = length(var.auto_scaling_groups) + length(var.group_tags) > 0 || var.cluster_name != ""
    error_message = "auto_scaling_groups or group_tags must be set when cluster_name is not."
  }
}

variable "group_tags" {
  description = "A group with any of these is managed. With no groups named, the default is the cluster's tags."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(var.group_tags) <= 5
    error_message = "group_tags takes up to 5 tags."
  }

  validation {
    condition     = alltrue([for each in var.group_tags : can(regex("^[-\\w.:/+@]+(=[-\\w.:/+@]+)?$", each))])
    error_message = "group_tags takes key or key=value, with no spaces."
  }
}

variable "lifecycle_hook_name" {
  description = "The termination hook that is answered. The launch hook has -launch added."
  type        = string
  default     = "node-drainer"
  nullable    = false

  validation {
    condition     = can(regex("^[-\\w/]{1,255}$", var.lifecycle_hook_name))
    error_message = "lifecycle_hook_name takes letters, digits, -, _ and /."
  }
}

variable "create_hooks" {
  description = "false if something else makes the hooks."
  type        = bool
  default     = true
  nullable    = false
}

variable "heartbeat_timeout_seconds" {
  description = "How long a hook waits with no heartbeat. A drain can last 100 times this."
  type        = number
  default     = 600
  nullable    = false

  validation {
    condition     = var.heartbeat_timeout_seconds >= 180 && var.heartbeat_timeout_seconds <= 7200 && floor(var.heartbeat_timeout_seconds) == var.heartbeat_timeout_seconds
    error_message = "heartbeat_timeout_seconds takes a whole number from 180 to 7200."
  }
}

variable "create_access_entry" {
  description = "false for a cluster that has only the aws-auth ConfigMap."
  type        = bool
  default     = true
  nullable    = false
}

variable "kube_config_bucket" {
  description = "The bucket of a kubeconfig, for a cluster that is not EKS."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^([-\\w.]{3,255})?$", var.kube_config_bucket))
    error_message = "kube_config_bucket takes a bucket's name, without s3://."
  }
}

variable "kube_config_object" {
  description = "That kubeconfig's key."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = (var.kube_config_object == "") == (var.kube_config_bucket == "")
    error_message = "kube_config_object and kube_config_bucket must be set together."
  }
}

variable "kube_config_key_arn" {
  description = "The customer key that encrypts that kubeconfig."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[^:]+:kms:[^:]+:\\d{12}:key/.+)?$", var.kube_config_key_arn))
    error_message = "kube_config_key_arn takes a KMS key's ARN, not an alias."
  }

  validation {
    condition     = var.kube_config_key_arn == "" || var.kube_config_bucket != ""
    error_message = "kube_config_key_arn needs kube_config_bucket."
  }
}

variable "subnet_ids" {
  description = "For a private endpoint. They need a route to AWS's APIs too."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(var.subnet_ids) == 0 || length(var.security_group_ids) > 0
    error_message = "subnet_ids needs security_group_ids."
  }
}

variable "security_group_ids" {
  description = "Groups that the cluster's endpoint admits on port 443."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "drain_timeout_seconds" {
  description = "How long a drain may take, from the event's time."
  type        = number
  default     = 3600
  nullable    = false

  validation {
    condition     = var.drain_timeout_seconds >= 1 && var.drain_timeout_seconds <= 172800 && floor(var.drain_timeout_seconds) == var.drain_timeout_seconds
    error_message = "drain_timeout_seconds takes a whole number from 1 to 172800."
  }
}

variable "handoff_after_seconds" {
  description = "When the first invocation hands off to Step Functions."
  type        = number
  default     = 60
  nullable    = false

  validation {
    condition     = var.handoff_after_seconds >= 0 && var.handoff_after_seconds <= 172800 && floor(var.handoff_after_seconds) == var.handoff_after_seconds
    error_message = "handoff_after_seconds takes a whole number from 0 to 172800."
  }
}

variable "timeout_result" {
  description = "How the hook is completed when a drain times out."
  type        = string
  default     = "CONTINUE"
  nullable    = false

  validation {
    condition     = contains(["CONTINUE", "ABANDON"], var.timeout_result)
    error_message = "timeout_result takes CONTINUE or ABANDON."
  }
}

variable "pod_selector" {
  description = "A label selector in kubectl's syntax. Other pods are skipped."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = !endswith(trimspace(var.pod_selector), ",")
    error_message = "pod_selector cannot end in a comma."
  }
}

variable "dry_run" {
  description = "true attaches no hook, changes nothing, and forecasts each termination and spot warning."
  type        = bool
  default     = false
  nullable    = false
}

variable "on_deadline" {
  description = "delete overrides PodDisruptionBudgets at each pod's evict-by time, and needs k8s/rbac-delete.yaml."
  type        = string
  default     = "leave"
  nullable    = false

  validation {
    condition     = contains(["leave", "delete"], var.on_deadline)
    error_message = "on_deadline takes leave or delete."
  }
}

variable "on_rebalance" {
  description = "What a rebalance recommendation does."
  type        = string
  default     = "ignore"
  nullable    = false

  validation {
    condition     = contains(["ignore", "cordon", "drain"], var.on_rebalance)
    error_message = "on_rebalance takes ignore, cordon or drain."
  }
}

variable "on_maintenance" {
  description = "What scheduled maintenance from AWS Health does."
  type        = string
  default     = "ignore"
  nullable    = false

  validation {
    condition     = contains(["ignore", "cordon", "drain", "replace"], var.on_maintenance)
    error_message = "on_maintenance takes ignore, cordon, drain or replace."
  }
}

variable "after_shutdown" {
  description = "taint marks a stopped instance's node out of service, so that its pods and volumes move."
  type        = string
  default     = "leave"
  nullable    = false

  validation {
    condition     = contains(["leave", "taint"], var.after_shutdown)
    error_message = "after_shutdown takes leave or taint."
  }
}

variable "keep_serving" {
  description = "Keep a workload's last ready pod until another is ready elsewhere."
  type        = bool
  default     = true
  nullable    = false
}

variable "keep_serving_seconds" {
  description = "The longest wait for that pod, or for a node that is joining."
  type        = number
  default     = 300
  nullable    = false

  validation {
    condition     = var.keep_serving_seconds >= 0 && var.keep_serving_seconds <= 172800 && floor(var.keep_serving_seconds) == var.keep_serving_seconds
    error_message = "keep_serving_seconds takes a whole number from 0 to 172800."
  }
}

variable "replace_first" {
  description = "Start a Deployment's replacements before evicting. Needs keep_serving and k8s/replace-first.yaml."
  type        = bool
  default     = true
  nullable    = false
}

variable "min_ready_seconds" {
  description = "How long a replacement must have been Ready, if its workload asks for less."
  type        = number
  default     = 0
  nullable    = false

  validation {
    condition     = var.min_ready_seconds >= 0 && var.min_ready_seconds <= 3600 && floor(var.min_ready_seconds) == var.min_ready_seconds
    error_message = "min_ready_seconds takes a whole number from 0 to 3600."
  }
}

variable "max_parallel_drains" {
  description = "How many nodes evict at once. null is no limit."
  type        = number
  default     = null

  validation {
    condition     = var.max_parallel_drains == null || can(regex("^[1-9][0-9]{0,3}$", var.max_parallel_drains))
    error_message = "max_parallel_drains takes a number from 1 to 9999, or null for no limit."
  }
}

variable "wait_annotations" {
  description = "Pods that carry one of these key=value annotations are left to finish."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for each in var.wait_annotations : can(regex("^[-\\w./]+=[^,]*$", each))])
    error_message = "wait_annotations takes one key=value an item."
  }
}

variable "running_jobs" {
  description = "wait lets Jobs run until they end or the deadline nears."
  type        = string
  default     = "evict"
  nullable    = false

  validation {
    condition     = contains(["evict", "wait"], var.running_jobs)
    error_message = "running_jobs takes evict or wait."
  }
}

variable "wait_namespaces" {
  description = "Globs of namespaces whose pods are left to finish."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for each in var.wait_namespaces : can(regex("^[-a-z0-9*?\\[\\]!]+$", each))])
    error_message = "wait_namespaces takes namespace names or globs, in lower case."
  }
}

variable "skip_namespaces" {
  description = "Globs of namespaces whose pods are left alone."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for each in var.skip_namespaces : can(regex("^[-a-z0-9*?\\[\\]!]+$", each))])
    error_message = "skip_namespaces takes namespace names or globs, in lower case."
  }
}

variable "exclude_from_load_balancers" {
  description = "Set the standard exclusion label once no pod is held back."
  type        = bool
  default     = true
  nullable    = false
}

variable "wait_for_target_groups" {
  description = "Hold the hook until the cluster's target groups have let the instance go."
  type        = bool
  default     = false
  nullable    = false
}

variable "wait_for_new_nodes" {
  description = "Hold each new instance in a launch hook until its node works, and abandon it if it does not."
  type        = bool
  default     = false
  nullable    = false
}

variable "new_node_timeout_seconds" {
  description = "How long a new instance's node may take to work, from the launch event's time."
  type        = number
  default     = 600
  nullable    = false

  validation {
    condition     = var.new_node_timeout_seconds >= 60 && var.new_node_timeout_seconds <= 7200 && floor(var.new_node_timeout_seconds) == var.new_node_timeout_seconds
    error_message = "new_node_timeout_seconds takes a whole number from 60 to 7200."
  }
}

variable "notification_topic_arn" {
  description = "A standard SNS topic in this region, for results and alarms."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[^:]+:sns:[^:]+:\\d{12}:[-\\w]+)?$", var.notification_topic_arn))
    error_message = "notification_topic_arn takes the ARN of a standard SNS topic, since alarms cannot reach a FIFO one."
  }
}

variable "notification_format" {
  description = "What the topic's subscribers get. json and chat (for Amazon Q) send e-mail as plain text; json-only does not."
  type        = string
  default     = "json"
  nullable    = false

  validation {
    condition     = contains(["json", "json-only", "chat"], var.notification_format)
    error_message = "notification_format takes json, json-only or chat."
  }
}

variable "alert_after_seconds" {
  description = "How long a drain is blocked before it publishes that. A permanent block is published at once."
  type        = number
  default     = 300
  nullable    = false

  validation {
    condition     = var.alert_after_seconds >= 0 && var.alert_after_seconds <= 172800 && floor(var.alert_after_seconds) == var.alert_after_seconds
    error_message = "alert_after_seconds takes a whole number from 0 to 172800."
  }
}

variable "notification_topic_key_arn" {
  description = "The customer key that encrypts that topic."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[^:]+:kms:[^:]+:\\d{12}:key/.+)?$", var.notification_topic_key_arn))
    error_message = "notification_topic_key_arn takes a KMS key's ARN, not an alias."
  }

  validation {
    condition     = var.notification_topic_key_arn == "" || var.notification_topic_arn != ""
    error_message = "notification_topic_key_arn needs notification_topic_arn."
  }
}

variable "state_machine_name" {
  description = "Empty takes `name`."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^[-\\w]{0,80}$", var.state_machine_name))
    error_message = "state_machine_name takes up to 80 letters, digits, - and _."
  }
}

variable "architecture" {
  description = "The function's. One bundle serves both."
  type        = string
  default     = "arm64"
  nullable    = false

  validation {
    condition     = contains(["arm64", "x86_64"], var.architecture)
    error_message = "architecture takes arm64 or x86_64."
  }
}

variable "log_retention_days" {
  description = "How long the function's log is kept."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1827, 3653], var.log_retention_days)
    error_message = "log_retention_days takes a period that CloudWatch Logs offers, such as 7, 30 or 365."
  }
}
