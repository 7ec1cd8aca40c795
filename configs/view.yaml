defaults:
  - view_schema
  - _self_
