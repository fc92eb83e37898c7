"""template.yaml, evaluated as far as the sandbox and the tests need."""

import json
import re
from functools import cache

from cfnlint.decode import cfn_yaml

from sandbox import ROOT

STACK, ACCOUNT, FUNCTION_NAME = "node-drainer", "123456789012", "sandbox-function"
EVERYTHING_ON = {
    "ClusterName": "sandbox",
    "KubeConfigBucket": "bucket",
    "KubeConfigObject": "kubeconfig",
    "WaitForTargetGroups": "true",
    "NotificationTopicArn": "arn:aws:sns:us-east-1:123456789012:verdicts",
}
_NO_VALUE = object()


@cache
def source() -> dict:
    return json.loads(json.dumps(cfn_yaml.load(str(ROOT / "template.yaml"))))


class Template:
    """A reference to a resource becomes <its name>."""

    def __init__(self, partition: str = "aws", **parameters: str) -> None:
        self._values = {
            "AWS::Partition": partition,
            "AWS::Region": "us-east-1",
            "AWS::AccountId": ACCOUNT,
            "AWS::StackName": STACK,
            "AWS::NoValue": _NO_VALUE,
        }
        for name, declared in source()["Parameters"].items():
            value = parameters.pop(name, str(declared["Default"]))
            is_list = declared["Type"] == "CommaDelimitedList"
            self._values[name] = [each.strip() for each in value.split(",")] if is_list else value
        assert not parameters, f"no such parameters: {parameters}"

    def properties(self, resource: str) -> dict:
        return self.evaluate(source()["Resources"][resource]["Properties"])

    def statements(self, role: str) -> list[dict]:
        return self.properties(role)["Policies"][0]["PolicyDocument"]["Statement"]

    def actions(self, role: str) -> set[str]:
        """Less those that Lambda itself uses on the function's behalf."""
        granted = [s["Action"] for s in self.statements(role) if not s["Sid"].startswith("Lambda")]
        return {a for each in granted for a in ([each] if isinstance(each, str) else each)}

    def definition(self, function_arn: str) -> str:
        machine = self.properties("StateMachine")
        values = {**machine["DefinitionSubstitutions"], "FunctionArn": function_arn}
        text = (ROOT / machine["DefinitionUri"]).read_text()
        return re.sub(r"\$\{(\w+)\}", lambda found: values[found[1]], text)

    def holds(self, condition: str) -> bool:
        return self.evaluate(source()["Conditions"][condition])

    def evaluate(self, part):
        match part:
            case list():
                return [v for v in map(self.evaluate, part) if v is not _NO_VALUE]
            case {"Ref": name}:
                return self._values.get(name, f"<{name}>")
            case {"Condition": str(name)} if len(part) == 1:
                return self.holds(name)
            case {"Fn::GetAtt": names}:
                return f"<{'.'.join(names)}>"
            case {"Fn::If": [condition, yes, no]}:
                return self.evaluate(yes if self.holds(condition) else no)
            case {"Fn::Equals": [left, right]}:
                return self.evaluate(left) == self.evaluate(right)
            case {"Fn::Not": [operand]}:
                return not self.evaluate(operand)
            case {"Fn::And": operands}:
                return all(self.evaluate(operands))
            case {"Fn::Join": [delimiter, items]}:
                return delimiter.join(self.evaluate(items))
            case {"Fn::Split": [delimiter, text]}:
                return self.evaluate(text).split(delimiter)
            case {"Fn::Sub": str(text)}:
                return self.evaluate({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, names]}:
                values = {**self._values, **self.evaluate(names)}
                return re.sub(
                    r"\$\{(.+?)\}", lambda found: values.get(found[1], f"<{found[1]}>"), text
                )
            case dict():
                evaluated = {key: self.evaluate(value) for key, value in part.items()}
                return {key: value for key, value in evaluated.items() if value is not _NO_VALUE}
        return part
