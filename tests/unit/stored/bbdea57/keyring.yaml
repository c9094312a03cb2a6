version: 1
tokens:
- name: reader
  role: read
  sha256: 35850708b632631e7d62505b0947b8732bf5156c124650ae27aed5c6192e3eef
- name: team
  role: submit
  queues:
  - narrow
  - '007'
  rate_limit: 2.5
  sha256: f8dc4626e63edafaf754230c8693d295948945c224a8760299a6167023576ca4
