# With `namespace:` set this stands for that one, which may hold other things, so it has no labels.
apiVersion: v1
kind: Namespace
metadata:
  name: taint-evictor
