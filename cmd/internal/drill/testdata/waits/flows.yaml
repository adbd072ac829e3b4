smtp: {host: mail.example.com, from: waybill@example.com}
alerts: {to: admin@example.com}
flows:
  f:
    connectors:
      bank: {type: http.send, url: "https://bank.example", next: answer}
      answer: {type: ack.wait, key: name, within: 4h, on_error: treasury}
      treasury: {type: notify, to: treasury@example.com}
      match: {type: ack.match, for: answer, key: stem, refused: 'text != "ok"', reason: text}

      shop: {type: http.send, url: "https://shop.example", next: patient}
      patient: {type: ack.wait, key: name, within: 1h, on_silence: resend, resend: {max_attempts: 3}}
      shop-match: {type: ack.match, for: patient, key: stem}

tests:
  - name: without a script the partner accepts
    files: {name: a.xml, into: bank}
    expect:
      - {at: 0s, connector: answer, state: succeeded}
      - {mail: none}

  - name: silence is told as delivered and not answered
    files: {name: a.xml, into: bank}
    partners: {answer: {ack_after: 6h}}
    expect:
      - {at: 3h59m, connector: answer, state: awaiting_ack}
      - {at: 3h59m, mail: none}
      - {at: 5h, connector: answer, state: failed, class: unacknowledged}
      - {mail: 1, to: treasury@example.com, subject: a.xml delivered and not answered, body: [Ask the partner, waybill confirm]}
      - {alerts: 1, subject: 1 file delivered and not answered, body: a.xml was delivered and not answered}
      - {alerts: 1, subject: [RESOLVED, accepted]}
      - {mail: none, body: not delivered}
      - {connector: answer, state: succeeded}
      - {connector: bank, attempts: 1}

  - name: a refusal comes while Waybill is stopped
    files: {name: a.xml, into: bank}
    partners: {answer: {ack: refuses, ack_after: 1h, cause: no funds}}
    operator: {at: 30m, does: restart, after: 1h}
    expect:
      - {connector: answer, state: failed, class: rejected}
      - {mail: 2, subject: delivered and refused, body: no funds}
      - {mail: none, body: same bytes}

  - name: answers that the drill brings are the only ones
    files:
      - {name: a.xml, into: bank}
      - {name: a.xml.txt, into: match, at: 1h, content: account closed}
    expect:
      - {at: 59m, connector: answer, state: awaiting_ack}
      - {mail: 1, to: treasury@example.com, body: account closed}

  - name: refusals and other faults are alerted apart
    files:
      - {name: a.xml, into: bank}
      - {name: a.xml, into: bank, at: 1s}
    partners: {answer: {ack: refuses, ack_after: 2s}}
    expect:
      - {alerts: 1, subject: 1 file delivered and refused}
      - {alerts: 1, subject: 1 file delivered and left without a wait, body: is in use}

  - name: an operator confirms a silence
    files: {name: a.xml, into: bank}
    partners: {answer: {ack: never}}
    operator: {at: 5h, does: confirm, connector: answer}
    expect: {connector: answer, state: succeeded}

  - name: the second copy is answered
    files: {name: a.xml, into: shop}
    partners: {patient: {ack: never, attempts: 1}}
    expect:
      - {connector: shop, attempts_at: [0s, 1h]}
      - {connector: patient, state: succeeded}
