version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, rowserrcheck, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling, common-false-positives]
  settings:
    depguard:
      # Imports point one way: cmd → connectors, alerts → notify → flow.
      rules:
        flow:
          files: ["**/flow/*.go", "**/flow/**/*.go", "!$test"]
          deny:
            - {pkg: github.com/waybill-flow/waybill/cmd, desc: flow imports nothing above it}
            - {pkg: github.com/waybill-flow/waybill/connectors, desc: flow imports nothing above it}
            - {pkg: github.com/waybill-flow/waybill/alerts, desc: flow imports nothing above it}
            - {pkg: github.com/waybill-flow/waybill/notify, desc: flow imports nothing above it}
        connectors:
          files: ["**/connectors/*.go", "**/connectors/**/*.go", "**/notify/*.go", "**/notify/**/*.go", "!$test"]
          deny:
            - {pkg: github.com/waybill-flow/waybill/cmd, desc: nothing imports cmd}
            - {pkg: github.com/waybill-flow/waybill/alerts, desc: connectors report through flow.Trouble}
            - {pkg: github.com/waybill-flow/waybill/flow/engine, desc: connectors know only the contract}
            - {pkg: github.com/waybill-flow/waybill/flow/store, desc: connectors know only the contract}
        alerts:
          files: ["**/alerts/*.go", "**/alerts/**/*.go", "**/notify/*.go", "**/notify/**/*.go", "!$test"]
          deny:
            - {pkg: github.com/waybill-flow/waybill/cmd, desc: nothing imports cmd}
            - {pkg: github.com/waybill-flow/waybill/connectors, desc: alerts and notify import no connector}

formatters:
  enable: [gofmt]
