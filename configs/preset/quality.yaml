# @package _global_
# As fast, with more steps and more Gaussians. In so long a run, fine texture gains less from fewer steps.
recipe: full
effort: 3
schedule:
  fine_steps: 0.5
  fine_final_rate: 1
