flows:
  out:
    connectors:
      acme: {use: partner, host: acme.example, headers: {B: 3}, fallback: bolt}
