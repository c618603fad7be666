version: v2
# "go tool" would ignore GOFLAGS, and so compile again what the other checks of CI have compiled.
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/stoker/stoker
  - local: [go, run, connectrpc.com/connect/cmd/protoc-gen-connect-go]
    out: .
    opt:
      - module=github.com/stoker/stoker
      - simple
