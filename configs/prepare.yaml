defaults:
  - prepare_schema
  - _self_
