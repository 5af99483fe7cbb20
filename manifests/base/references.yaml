# The places that name the namespace or the account, and that kustomize does not know of by itself.
nameReference:
  - kind: Namespace
    fieldSpecs:
      - {kind: FlowSchema, path: spec/rules/resourceRules/namespaces}
      - {kind: MutatingWebhookConfiguration, path: webhooks/namespaceSelector/matchExpressions/values}
      - {kind: ValidatingAdmissionPolicyBinding, path: spec/matchResources/namespaceSelector/matchExpressions/values}
  - kind: ServiceAccount
    fieldSpecs:
      - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount}
