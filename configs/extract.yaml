defaults:
  - extract_schema
  - scene: default
  - teacher: auto
  - _self_
