defaults:
  - evaluate_schema
  - _self_
