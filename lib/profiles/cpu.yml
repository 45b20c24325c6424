about: It trains small models on parts of the real data, on two CPU cores.

readers:
  - &dream
    dataset: dream
    encoder: cross-encoder/ms-marco-MiniLM-L6-v2
    question_first: true # as this encoder was pretrained
    spell_speakers: true
    dropout: false
    mixed_precision: true
    lr: 1.0e-4
    batch: 16
    epochs: 2
    warmup: 0.1
    alpha: 0.1 # the best of the alphas on dev
    alphas: [0.1, 0.5, 1]
    seeds: [0, 1, 2]
    controls: [random]
    train: {fits: 128}
    attribute: {fits: 128}
    revisit: 1000
  - &once
    <<: *dream
    head: duma
    alphas: []
    seeds: [0]
    controls: []
  - <<: *once
    dataset: race
    head: linear
    spell_speakers: false
    alpha: 0.5 # the paper's, for BERT on RACE
    epochs: 1
    train: {levels: [middle], fits: 192, size: 2000}
    score: {levels: [middle, high], size: 600}
    attribute: {levels: [middle], fits: 256, size: 200}
    revisit: 200
  - <<: *once
    dataset: multirc
    head: linear
    spell_speakers: false
    alpha: 0.1 # the paper's, for BERT on MultiRC
    train: {fits: 192, size: 2000}
    attribute: {fits: 320, size: 300}
    revisit: 300

distractors:
  race_c: false
  article_tokens: 320
  train_questions: 12000
  dev_questions: 600
  test_questions: 1000
  width: 128
  vocabulary: 6000
  glove: 6B.50d
  unigram_start: true
  frozen_encoder: sentence-transformers/all-MiniLM-L6-v2
  seeds: [0, 1, 2]
  optimiser: adamw
  lr: 5.0e-3
  batch: 32
  steps: 1200
  warmup: 0.03
  halving: null
  validate_every: 300
  share_articles: true
  mixed_precision: true
  pretrained: google-t5/t5-small
  pretrained_lr: 5.0e-4
  pretrained_batch: 16
  pretrained_steps: 240
  pretrained_dropout: false
  max_length: 40
  metric_glove: 6B.50d

exam: {exam_fits: 288, exam_questions: 300, exam_attributed: 50}
