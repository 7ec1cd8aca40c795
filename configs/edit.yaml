defaults:
  - edit_schema
  - _self_
