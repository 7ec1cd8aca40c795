defaults:
  - replay_schema
  - _self_
