flows:
  out:
    connectors:
      bolt: {use: [partner], host: bolt.example, key_file: ./id, on_error: []}
tests:
  - name: second
