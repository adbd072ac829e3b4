# Four flows to four partners, each with its own way of going wrong.
#
# "waybill demo" runs this very file against partners that it starts on this machine, and fills
# in the variables. ${NAME:-default} takes a value from the environment, or else the default.
# The waits are seconds so that you can watch them; in real life they are minutes.

data: ./data                        # the store; relative paths start at this file
listen: 127.0.0.1:${PARTNER_PORT:-8480}             # partners post their acks and MDNs here
console: {listen: "127.0.0.1:${CONSOLE_PORT:-8470}"}  # the API, for operators

smtp:
  host: 127.0.0.1
  port: ${SMTP_PORT:-2525}
  tls: none                         # a real server takes starttls, a username and a password
  from: waybill@example.com

# The global sink: the admin hears of every failure, whether or not it has a red path.
alerts:
  to: [admin@example.com]
  group_wait: 1s                    # failures with one cause share a mail
  group_interval: 5s

# For every connector that does not say otherwise. The first attempt counts as one of the three.
defaults:
  retry: {interval: 1s, max_attempts: 3}

# Named settings, which a connector takes with "use".
profiles:
  local-folder: {poll: 500ms, settle: 100ms}  # a file is taken once it has stood still
  # AS2 signs and encrypts. "waybill cert new --name US --out us" makes our pair of files.
  certificates:
    local: {certificate: ./us.crt, key: ./us.key}
    partner: {certificate: ./cargo.crt}
  # Until those files exist, the AS2 connector stays off and its files wait.
  no-certificates-yet: {enabled: false, sign: none, encrypt: none, mdn_signed: false}

flows:
  # Folder to SFTP. What cannot be delivered takes the red path.
  invoices:
    connectors:
      outbox:
        type: folder.receive
        use: local-folder
        path: ./outbox/invoices
        next: acme                  # the blue path

      acme:
        type: sftp.send
        host: 127.0.0.1
        port: ${ACME_PORT:-2222}
        username: us
        password: ${ACME_PASSWORD:-change-me}
        host_key: ${ACME_HOST_KEY:-unknown}  # "waybill check --connect" prints the key to paste
        path: /inbound
        if_exists: keep_both
        on_error: [tell-ops, quarantine]     # the red path, once the attempts are used up

      tell-ops:
        type: notify
        to: [ops@example.com]
        subject: "{{.Name}} did not reach {{.Error.Connector}}"

      quarantine:
        type: folder.send
        path: ./failed

  # Folder to HTTP. A failed request is retried. One that worked is resent if no ack follows.
  orders:
    connectors:
      outbox:
        type: folder.receive
        use: local-folder
        path: ./outbox/orders
        next: bolt

      bolt:
        type: http.send
        url: http://127.0.0.1:${BOLT_PORT:-8081}/orders
        ack: callback               # the partner posts to the address in Waybill-Ack-URL
        resend: {interval: 1500ms, max_attempts: 3}
        on_error: invoices/tell-ops # a path may lead into another flow

  # Folder to AS2. The signed receipt, the MDN, comes later and is kept as evidence.
  shipments:
    connectors:
      outbox:
        type: folder.receive
        use: local-folder
        path: ./outbox/shipments
        next: cargo

      cargo:
        type: as2.send
        use: ${AS2_PROFILE:-no-certificates-yet}  # the demo says "certificates"
        url: http://127.0.0.1:${CARGO_PORT:-4080}/as2
        local: {id: US}
        partner: {id: CARGO}
        mdn: async
        resend: {interval: 1500ms, max_attempts: 3}
        on_error: invoices/tell-ops

  # Folder to a bank's share. A payment is done only when a status file comes back and accepts it.
  payments:
    connectors:
      outbox:
        type: folder.receive
        use: local-folder
        path: ./outbox/payments
        next: bank

      bank:
        type: folder.send
        path: ./partners/bank/in
        next: answer

      answer:
        type: ack.wait
        key: stem                   # the file's name without its ending
        within: 1m
        on_error: invoices/tell-ops # after a refusal, or silence

      replies:
        type: folder.receive
        use: local-folder
        path: ./partners/bank/out
        next: status

      status:
        type: ack.match
        for: answer
        key: json.payment
        accepted: json.status == "booked"
        refused: json.status == "declined"
