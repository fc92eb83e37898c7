# Turns on REPLACE_FIRST. Needs k8s/rbac.yaml.
#
# A drain detaches a pod from its ReplicaSet by moving its pod-template-hash to a label of ours, and
# puts it back the same way. RBAC can only grant "patch pods", which would also allow changing an
# image, so the admission policy refuses the group node-drainer every other change to a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-drainer-replace-first
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - {name: the-drainer, expression: "'node-drainer' in request.userInfo.groups"}
  variables:
    - {name: hash, expression: "'pod-template-hash'"}
    - {name: moved, expression: "'node-drainer/pod-template-hash'"}
    - {name: note, expression: "'node-drainer/detached'"}
    # Each of the next three is a pair: before the change, and after it.
    - name: metadata
      expression: "[dyn(oldObject).metadata, dyn(object).metadata]"
    - name: labels
      expression: "variables.metadata.map(m, m.?labels.orValue({}))"
    - name: annotations
      expression: "variables.metadata.map(m, m.?annotations.orValue({}))"
    - name: detaches
      expression: >-
        variables.hash in variables.labels[0] && !(variables.hash in variables.labels[1])
          && variables.labels[1][?variables.moved] == variables.labels[0][?variables.hash]
          && variables.metadata[0].?ownerReferences.orValue([]).exists(o, o.kind == 'ReplicaSet')
    - name: reattaches
      expression: >-
        variables.moved in variables.labels[0] && !(variables.hash in variables.labels[0])
          && variables.labels[1][?variables.hash] == variables.labels[0][?variables.moved]
          && !(variables.moved in variables.labels[1])
          && !(variables.note in variables.annotations[1])
  validations:
    - message: node-drainer may only detach a pod from its ReplicaSet, or put it back
      expression: variables.detaches || variables.reattaches
    - message: node-drainer may change no other label of a pod
      expression: >-
        variables.labels.all(side, side.all(key,
          key in [variables.hash, variables.moved]
            || variables.labels[0][?key] == variables.labels[1][?key]))
    - message: node-drainer may change no annotation of a pod but its own
      expression: >-
        variables.annotations.all(side, side.all(key,
          key == variables.note || variables.annotations[0][?key] == variables.annotations[1][?key]))
    - message: node-drainer may change no other metadata of a pod
      expression: >-
        variables.metadata.all(side, side.all(key,
          key in ['labels', 'annotations', 'managedFields', 'resourceVersion']
            || variables.metadata[0][?key] == variables.metadata[1][?key]))
    - message: node-drainer may not change a pod's spec
      expression: object.spec == oldObject.spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-drainer-replace-first
spec: {policyName: node-drainer-replace-first, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-drainer-replace-first
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-drainer-replace-first
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-drainer-replace-first}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-drainer}
