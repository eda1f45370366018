format: 1
study: hallway_JaxHallway-hallway_Record-c6fe95-8ba0a7ae
definition:
  env: hallway:JaxHallway
  shaping: hallway:Record
  shaping.weight: interval(-1,1)
  agent.num_envs: 2
  agent.rollout_steps: 16
  agent.minibatch_size: 32
  agent.epochs: 1
  agent.hidden:
  - 8
  eval_episodes: 2
  steps: 64
  seed: 1000
  seeds: 1
  objective: final
space:
  fixed:
    hallway:Record:
      env: hallway:JaxHallway
      agent.num_envs: 2
      agent.rollout_steps: 16
      agent.minibatch_size: 32
      agent.epochs: 1
      agent.hidden:
      - 8
      eval_episodes: 2
      steps: 64
      shaping: hallway:Record
  searched:
    hallway:Record:
      shaping.weight: interval(-1,1)
  first:
    hallway:Record:
      shaping.weight: 1.0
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
