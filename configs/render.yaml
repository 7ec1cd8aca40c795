defaults:
  - render_schema
  - _self_
