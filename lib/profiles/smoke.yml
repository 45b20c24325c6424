about: The bundled sample and tiny random models. It tests the code and is never a result.
test: true

readers:
  - &sample
    dataset: sample
    encoder: tiny
    dropout: false
    lr: 3.0e-3
    batch: 16
    epochs: 2
    warmup: 0.1
    alpha: 0.5
    alphas: [0.1, 0.5]
    seeds: [0, 1]
    controls: [random]
  - {<<: *sample, head: duma, alphas: [], seeds: [0], controls: []}

distractors:
  corpora: [sample]
  width: 16
  vocabulary: 300
  glove: null
  unigram_start: true
  tagger: spelling # no linguistics: word endings, capitals, lengths and beginnings
  frozen_encoder: tiny
  seeds: [0, 1]
  optimiser: adamw
  lr: 0.03
  batch: 32
  steps: 8
  halving: null
  validate_every: 4
  share_articles: true
  pretrained: tiny-t5
  pretrained_lr: 0.01
  pretrained_batch: 16
  pretrained_steps: 8
  beam: 3
  max_length: 8
  meteor: false
  metric_glove: null
  examples: true

prompted:
  models: [tiny-t5, tiny-llama]
  read: {sample: null}
  marked: {sample-evidence: null}
  flawed: sample-evidence
  timed: tiny-llama

exam:
  exam_systems: [HSA, HMD-Net, T5]
  exam_attributed: 6
  exam_writer: tiny-t5
  exam_judged: true
  exam_judge: tiny-llama
  exam_entailment: tiny
