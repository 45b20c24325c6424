about: All the data and base-size encoders, on one GPU.
runtime: {device: cuda}

readers:
  - &albert
    dataset: dream
    encoder: albert-base-v2
    spell_speakers: true
    every_blank: true
    mixed_precision: true
    tf32: true
    lr: 2.0e-5
    batch: 24
    epochs: 3
    warmup: 0.1
    alpha: 0.5
    alphas: [0.1, 0.5, 1]
    seeds: [0, 1, 2, 3, 4]
    controls: [random, nothing, longer]
  - {<<: *albert, head: duma, alpha: 0.1, alphas: [], controls: []}
  - {<<: *albert, encoder: bert-base-uncased, epochs: 8}
  - &race
    <<: *albert
    dataset: race
    spell_speakers: false
    batch: 32
    alphas: []
    seeds: [0]
    controls: []
    revisit: 10000
  - {<<: *race, encoder: bert-base-uncased}
  - {<<: *race, dataset: multirc, alpha: 0.1}
  - {<<: *race, dataset: multirc, alpha: 0.1, encoder: bert-base-uncased}

distractors:
  race_c: false
  unigram_start: true
  seeds: [0, 1, 2]
  optimiser: adamw
  lr: 1.0e-3
  batch: 256
  steps: 3000
  warmup: 0.03
  halving: null
  validate_every: 250
  share_articles: true
  mixed_precision: true

exam: {exam_attributed: 1000}
