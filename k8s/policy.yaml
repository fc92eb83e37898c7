# Optional, for Kubernetes 1.30 or later. RBAC can only grant "patch"; these confine the group
# node-drainer to the fields that the function changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-drainer-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: the-drainer, expression: "'node-drainer' in request.userInfo.groups"}
  variables:
    - {name: exclusion, expression: "'node.kubernetes.io/exclude-from-external-load-balancers'"}
    # Each is the part before and after the change.
    - name: metadata
      expression: "[dyn(oldObject).metadata, dyn(object).metadata]"
    - name: labels
      expression: "variables.metadata.map(m, m.?labels.orValue({}))"
    - name: annotations
      expression: "variables.metadata.map(m, m.?annotations.orValue({}))"
    - name: spec
      expression: "[dyn(oldObject).?spec.orValue({}), dyn(object).?spec.orValue({})]"
    - name: taints
      expression: >-
        variables.spec.map(s, s.?taints.orValue([]).filter(t,
          [t.key, t.?value.orValue(''), t.effect]
            != ['node.kubernetes.io/out-of-service', 'nodeshutdown', 'NoExecute']))
  validations:
    - message: node-drainer may change no label but its own and the load balancer exclusion
      expression: >-
        variables.labels.all(side, side.all(key,
          key in ['node-drainer/marked', variables.exclusion]
            || variables.labels[0][?key] == variables.labels[1][?key]))
    - message: node-drainer may not change a load balancer exclusion that someone else set
      expression: >-
        !(variables.exclusion in variables.labels[0])
          || variables.labels[0][?variables.exclusion] == variables.labels[1][?variables.exclusion]
          || variables.annotations[0][?'node-drainer/marks'].orValue('').contains('"excluded":true')
    - message: node-drainer may change no annotation but its own
      expression: >-
        variables.annotations.all(side, side.all(key,
          key in ['node-drainer/marks', 'node-drainer/extras']
            || variables.annotations[0][?key] == variables.annotations[1][?key]))
    - message: node-drainer may change no other metadata
      expression: >-
        variables.metadata.all(side, side.all(key,
          key in ['labels', 'annotations', 'managedFields', 'resourceVersion', 'generation']
            || variables.metadata[0][?key] == variables.metadata[1][?key]))
    - message: node-drainer may only cordon, uncordon, and set or remove the out-of-service taint
      expression: >-
        variables.taints[0] == variables.taints[1] && variables.spec.all(side, side.all(key,
          key in ['unschedulable', 'taints'] || variables.spec[0][?key] == variables.spec[1][?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-drainer-nodes
spec: {policyName: node-drainer-nodes, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-drainer-deployments
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}
  matchConditions:
    - {name: the-drainer, expression: "'node-drainer' in request.userInfo.groups"}
  variables:
    - {name: sides, expression: "[dyn(oldObject), dyn(object)]"}
    # Each level of the object, before and after, with the fields in it that may differ.
    - name: levels
      expression: >-
        [
          [dyn(variables.sides.map(o, o.metadata)), dyn(['managedFields', 'resourceVersion', 'generation'])],
          [dyn(variables.sides.map(o, o.spec)), dyn(['template'])],
          [dyn(variables.sides.map(o, o.spec.template)), dyn(['metadata'])],
          [dyn(variables.sides.map(o, o.spec.template.metadata)), dyn(['annotations'])],
          [
            dyn(variables.sides.map(o, o.spec.template.metadata.?annotations.orValue({}))),
            dyn(['kubectl.kubernetes.io/restartedAt', 'node-drainer/restarted-for'])
          ]
        ]
  validations:
    - message: node-drainer may only restart a Deployment
      expression: >-
        variables.levels.all(level, level[0].all(side, side.all(key,
          key in level[1] || level[0][0][?key] == level[0][1][?key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-drainer-deployments
spec: {policyName: node-drainer-deployments, validationActions: [Deny]}
