format: 1
env:
  name: hallway:Hallway-v0
shaping:
  name: count+hallway:Record
  count:
    weight: 1.0
    center: false
    normalize: none
    half_life: 500000.0
    until: null
    window: 10000.0
    key: null
    capacity: 1048576
  record:
    weight: 1.0
agent:
  name: sb3_dqn
  hidden:
  - 8
  learning_rate: 0.0001
  buffer_size: 2000
  learning_starts: 100
  batch_size: 16
  tau: 1.0
  gamma: 0.99
  train_freq: 16
  gradient_steps: 1
  n_steps: 2
  target_update_interval: 10000
  exploration_fraction: 0.1
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.05
  max_grad_norm: 10
  num_envs: 2
  normalize: false
steps: 512
seed: 0
seeds: 1
compiled: false
task_weight: 1.0
eval_episodes: 2
checkpoint_seconds: 60.0
snapshots: 0
start: null
stop_at_success: null
versions:
  python: 3.11.7
  rl-shaping: 0.1.0
  jax: 0.10.2
  flax: 0.12.8
  optax: 0.2.9
  numpy: 2.4.6
  gymnasium: 1.2.0
  minigrid: 3.3.0
  gymnax: 1.1.0
  nle: 1.3.0
  minihack: 1.0.2
  stable-baselines3: 2.9.2
  sb3-contrib: 2.9.2
  torch: 2.13.0+cpu
  transformers: 5.27.1
  sentence-transformers: 6.3.0
  openai: 3.76.1
  minari: 0.5.4
