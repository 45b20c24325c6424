about: All of DREAM and well-trained generators, in days of CPU time.

readers:
  - &dream
    dataset: dream
    encoder: cross-encoder/ms-marco-MiniLM-L6-v2
    question_first: true # as this encoder was pretrained
    spell_speakers: true
    attention_dropout: false # the rest of dropout is on
    mixed_precision: true
    lr: 1.0e-4
    batch: 16
    epochs: 3
    warmup: 0.1
    alpha: 0.1 # chosen by the dev scores of the study below, as is the variant
    variants:
      margin: {penalty: margin}
    seeds: [0, 1, 2]
    revisit: 1000
  - &race # as in cpu
    dataset: race
    encoder: cross-encoder/ms-marco-MiniLM-L6-v2
    question_first: true
    dropout: false
    mixed_precision: true
    lr: 1.0e-4
    batch: 16
    epochs: 1
    warmup: 0.1
    alpha: 0.5
    train: {levels: [middle], fits: 192, size: 2000}
    score: {levels: [middle, high], size: 600}
    attribute: {levels: [middle], fits: 256, size: 200}
    revisit: 200
    demonstration: true
  - <<: *race # as in cpu
    dataset: multirc
    epochs: 2
    alpha: 0.1
    train: {fits: 192, size: 2000}
    score: {}
    attribute: {fits: 320, size: 300}
    revisit: 300
  - dataset: dream # the paper's encoder, rate and batch, as a baseline only
    encoder: bert-base-uncased
    mixed_precision: true
    lr: 2.0e-5
    batch: 24
    epochs: 3
    warmup: 0.1
    alpha: null
    attribute: {size: 600}
    revisit: 400

study: # when does retraining hurt?
  - &short
    <<: *dream
    epochs: 2
    alpha: 0.1
    variants:
      weaker: {alpha: 0.01}
      margin: {penalty: margin}
    controls: [nothing]
    train: {fits: 128}
    score: {fits: 128}
    log_dev: true
  - {<<: *short, head: duma, variants: {}, controls: []}

distractors:
  race_c: false
  width: 128
  vocabulary: 6000
  glove: 6B.50d
  unigram_start: true
  frozen_encoder: sentence-transformers/all-MiniLM-L6-v2
  seeds: [0, 1, 2]
  reseeded: [HSA, EHMD+DHSA, HMD-Net]
  optimiser: adamw
  lr: 5.0e-3 # chosen on dev, with the width
  batch: 32
  steps: 8000
  warmup: 0.03
  halving: null
  validate_every: 1000
  share_articles: true
  pretrained: google-t5/t5-small
  pretrained_lr: 5.0e-4
  pretrained_batch: 16
  pretrained_steps: 1500
  pretrained_dropout: false
  max_length: 40
  metric_glove: 6B.50d
  examples: true
  overrides:
    race++-dg: # as in cpu: a demonstration
      article_tokens: 320
      train_questions: 12000
      dev_questions: 600
      test_questions: 1000
      width: 128
      lr: 5.0e-3
      steps: 1200
      validate_every: 300
      mixed_precision: true
      examples: false

prompted:
  models: [google/flan-t5-base, google/flan-t5-large]
  read: {onestop: null, dream: 600}
  marked: {onestop: null, race-evidence: 200, multirc-evidence: 400}
  caps: {google/flan-t5-base: 150, google/flan-t5-large: 40}
  flawed: onestop

exam:
  exam_fits: 288
  exam_questions: 300
  exam_attributed: 50
  exam_writer: google/flan-t5-base
  exam_judged: true
  exam_bf16: true
