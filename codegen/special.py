"""Where a parameter differs from what its declaration alone would give.

An ordinary setting has no entry here. An entry is for a deployment that must be stricter than the
function, that computes a variable's value, or that checks one parameter against another.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from codegen.stack import KEY_ARN

# SAM cuts a value at its first space, so a list that ends in a comma was probably cut.
_CUT = "cannot end in a comma. Quote a value that has a space, as docs/settings.md shows"
_TAG = r"[-\w.:/+@]+(=[-\w.:/+@]+)?"


@dataclass(frozen=True)
class Special:
    name: str = ""  # the parameter's, if it is not the variable's in PascalCase
    default: object = None  # both deployments', if it is not the function's
    # Fields of the setting's Kind that both deployments replace.
    kind: Mapping[str, Any] = field(default_factory=dict)
    # Keys of the template's parameter that replace the generated ones.
    template: Mapping[str, object] = field(default_factory=dict)
    template_note: str = ""  # follows the description, except in Terraform
    template_value: str = ""  # YAML for the function's variable, if it is not a plain !Ref
    terraform_value: str = ""  # the same in HCL
    # Further validations: each condition, with what its message says after the variable's name.
    terraform_checks: Mapping[str, str] = field(default_factory=dict)


_NAMESPACES = Special(
    kind={"pattern": r"[-a-z0-9*?\[\]!]+"},
    template={
        "AllowedPattern": r"^([-a-z0-9*?\[\]!, ]*[-a-z0-9*?\[\]!])? *$",
        "ConstraintDescription": f"takes globs in lower case, and {_CUT}",
    },
)

# The keys are the declared names, in upper case.
SPECIAL = {
    "CLUSTER_NAME": Special(
        terraform_checks={
            'var.cluster_name != "" || var.kube_config_bucket != ""': (
                "must be set, or else kube_config_bucket and kube_config_object"
            )
        }
    ),
    "DRY_RUN": Special(
        # `sam local` passes the default on, and must stay a dry run, so the default is not false.
        template={"Default": "", "AllowedValues": ("", "true", "false")},
        template_note="Empty means `false`, except under `sam local`.",
        terraform_value='var.dry_run ? "true" : ""',
    ),
    "NOTIFICATION_TOPIC_ARN": Special(
        kind={
            "takes": "the ARN of a standard SNS topic, since alarms cannot reach a FIFO one",
            "pattern": r"arn:[^:]+:sns:[^:]+:\d{12}:[-\w]+",
        }
    ),
    "NOTIFICATION_TOPIC_KEY_ARN": Special(
        kind={"takes": KEY_ARN.takes, "pattern": KEY_ARN.pattern},
        terraform_checks={
            'var.notification_topic_key_arn == "" || var.notification_topic_arn != ""': (
                "needs notification_topic_arn"
            )
        },
    ),
    "AUTO_SCALING_GROUPS": Special(
        kind={"takes": "one name an item, which may end in *", "pattern": r"[^,*?]+\*?|\*"},
        # `sam build` needs a name in the list that Fn::ForEach takes, so a word stands for none.
        template={"Type": "CommaDelimitedList", "Default": "by-tag"},
        template_note="`by-tag` names none. A trailing `*` needs `CreateHooks` to be `false`.",
        template_value='&names !If [NamesGroups, !Join [",", !Ref AutoScalingGroups], ""]',
        terraform_checks={
            "length(var.auto_scaling_groups) + length(var.group_tags) > 0"
            ' || var.cluster_name != ""': "or group_tags must be set when cluster_name is not"
        },
    ),
    "GROUP_TAGS": Special(
        kind={"takes": "key or key=value, with no spaces", "pattern": _TAG, "most_items": 5},
        template={
            "MaxLength": 900,
            "AllowedPattern": f"^({_TAG}(,{_TAG}){{0,4}})?$",
            "ConstraintDescription": (
                "takes up to 5 of key or key=value, with no spaces, and cannot end in a comma"
            ),
        },
        template_value="""&tags !If
  - UsesClusterTags
  - !Sub kubernetes.io/cluster/${ClusterName},eks:cluster-name=${ClusterName}
  - !Ref GroupTags""",
        terraform_value='join(",", local.group_tags)',
    ),
    "KUBE_CONFIG_OBJECT": Special(
        terraform_checks={
            '(var.kube_config_object == "") == (var.kube_config_bucket == "")': (
                "and kube_config_bucket must be set together"
            )
        }
    ),
    "KUBE_CONFIG_KEY_ARN": Special(
        terraform_checks={
            'var.kube_config_key_arn == "" || var.kube_config_bucket != ""': (
                "needs kube_config_bucket"
            )
        }
    ),
    "SUBNET_IDS": Special(
        terraform_checks={
            "length(var.subnet_ids) == 0 || length(var.security_group_ids) > 0": (
                "needs security_group_ids"
            )
        }
    ),
    "STATE_MACHINE_NAME": Special(
        template_note="A stack whose name has more than 80 characters must set it."
    ),
    "ATTACH_HOOKS": Special(name="CreateHooks", default=True),
    # A sweep must come before the hook of a lost drain times out.
    "HEARTBEAT_TIMEOUT_SECONDS": Special(kind={"limits": (180, 7200)}),
    "NEW_NODE_TIMEOUT_SECONDS": Special(kind={"limits": (60, 7200)}),
    "POD_SELECTOR": Special(
        template={
            "MaxLength": 4096,
            "AllowedPattern": r"^([\s\S]*[^,\s])?\s*$",
            "ConstraintDescription": _CUT,
        },
        terraform_checks={'!endswith(trimspace(var.pod_selector), ",")': "cannot end in a comma"},
    ),
    "SKIP_NAMESPACES": _NAMESPACES,
    "WAIT_NAMESPACES": _NAMESPACES,
    "WAIT_ANNOTATIONS": Special(
        kind={"takes": "one key=value an item", "pattern": r"[-\w./]+=[^,]*"},
        template={
            "AllowedPattern": r"^( *[-\w./]+ *=[^,]*(, *[-\w./]+ *=[^,]*)*)?$",
            "ConstraintDescription": f"takes key=value pairs, and {_CUT}",
        },
    ),
}
