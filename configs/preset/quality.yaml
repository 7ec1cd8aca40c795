# @package _global_
# As fast, with more steps and more Gaussians. In so long a run, fine texture gains from more of both.
recipe: full
effort: 3
schedule:
  fine_steps: 0.46
  fine_gaussians: 2.8
  fine_final_rate: 1
