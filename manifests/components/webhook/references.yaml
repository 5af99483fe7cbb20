varReference:
  - {kind: MutatingWebhookConfiguration, path: webhooks/matchConditions/expression}
