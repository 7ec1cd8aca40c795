defaults:
  - train_schema
  - scene: default
  - teacher: auto
  - preset: fast
  - _self_
