# Failure drills for flows.example.yaml. "waybill test -c flows.example.yaml" runs them on a virtual
# clock, with scripted partners.

tests:
  - name: acme is unreachable for three hours
    files: {name: inv-1.xml, into: invoices/outbox}
    partners:
      acme: {fails: unreachable, for: 3h}
    expect:
      - {connector: acme, attempts_at: [0s, 1s, 2s], state: failed}
      - {connector: quarantine, delivered: inv-1.xml}
      - {mail: 1, to: ops@example.com, subject: inv-1.xml did not reach invoices/acme}
      - {alerts: 1, to: admin@example.com, subject: FAILED}

  - name: acme fails twice, and nobody is troubled
    files: {name: inv-1.xml, into: invoices/outbox}
    partners:
      acme: {fails: temporary, attempts: 2}
    expect:
      - {connector: acme, attempts: 3, delivered: inv-1.xml}
      - {connector: quarantine, files: none}
      - {mail: none}

  - name: an operator retries once acme is back
    files: {name: inv.xml, count: 3, into: invoices/outbox}
    partners:
      acme: {fails: login_refused, for: 1h}
    operator: {at: 2h, does: retry, connector: acme}
    expect:
      - {at: 1h, connector: acme, files: 3, state: failed}
      - {connector: acme, delivered: [inv-1.xml, inv-2.xml, inv-3.xml]}
      - {alerts: 1, subject: RESOLVED}

  - name: bolt refuses an order, which is not tried again
    files: {name: order-1.json, into: orders/outbox}
    partners:
      bolt: rejected
    expect:
      - {connector: bolt, attempts: 1, class: rejected}
      - {mail: 1, to: ops@example.com, subject: order-1.json}

  - name: the ack from bolt never comes
    files: {name: order-1.json, into: orders/outbox}
    partners:
      bolt: {ack: never}
    expect:
      - {connector: bolt, attempts_at: [0s, 1.5s, 3s], state: failed, class: unacknowledged}
      - {mail: 1, to: ops@example.com, subject: order-1.json did not reach orders/bolt}

  - name: the bank never answers, and the payment is not sent again
    files: {name: payment-1.xml, into: payments/outbox}
    partners:
      answer: {ack: never}
    expect:
      - {connector: bank, attempts: 1, delivered: payment-1.xml}
      - {connector: answer, state: failed, class: unacknowledged}
      - {mail: 1, to: ops@example.com, subject: payment-1.xml}
