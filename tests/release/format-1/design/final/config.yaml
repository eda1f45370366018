format: 1
env:
  name: hallway:Hallway-v0
shaping:
  name: card
  code: "def reward(state, action):\n    return state + action, {'place': state}\n"
  state: hallway:place
  weight: 1.0
agent:
  name: ppo
  num_envs: 2
  workers: 0
  rollout_steps: 16
  minibatch_size: 32
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.95
  learning_rate: 0.001
  anneal: true
  clip: 0.2
  entropy_weight: 0.01
  value_weight: 0.5
  max_grad_norm: 0.5
  hidden:
  - 8
  shared_torso: false
  memory: 0
  recurrence: 32
  normalize_observations: true
  task_clip: null
  heads: {}
  task_critic: false
steps: 64
seed: 1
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
