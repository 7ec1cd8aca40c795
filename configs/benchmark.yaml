defaults:
  - benchmark_schema
  - _self_
