# It has no spec, so applying it again leaves the leader in place.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: taint-evictor
  namespace: taint-evictor
