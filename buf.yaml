version: v2
modules:
  - path: rpc/proto
  - path: master/proto
lint:
  use:
    - STANDARD
breaking:
  use:
    - FILE
