# yaml-language-server: $schema=../policy/schema.json
# Your rules go here: docs/policy.md has the cases, and ../policy/example.yaml a whole policy.
# Check them with `taint-evictor policy check`, then apply. The controller needs no restart.
apiVersion: taint-evictor/v1
kind: Policy
rules: []
