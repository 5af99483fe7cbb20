varReference:
  - {kind: Certificate, path: spec/dnsNames}
nameReference:
  - kind: Issuer
    fieldSpecs:
      - {kind: Certificate, path: spec/issuerRef/name}
