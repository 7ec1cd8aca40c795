defaults:
  - query_schema
  - _self_
