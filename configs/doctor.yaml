defaults:
  - doctor_schema
  - _self_
