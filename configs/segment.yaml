defaults:
  - segment_schema
  - _self_
