# yaml-language-server: $schema=./flows.schema.json
#
# Failure drills for the flow file beside this one. "waybill test" runs them on a virtual clock,
# without touching the folders.

tests:
  - name: a short outage is ridden out
    files: {name: hello.txt}
    partners:
      deliver: {fails: unreachable, for: 15s}
    expect:
      - {connector: deliver, attempts: 3, delivered: hello.txt}
      - {connector: quarantine, files: none}

  - name: after three attempts the file takes the red path
    files: {name: hello.txt}
    partners:
      deliver: {fails: denied, for: 3h}
    expect:
      - {connector: deliver, attempts_at: [0s, 10s, 20s], state: failed}
      - {connector: quarantine, delivered: hello.txt}
