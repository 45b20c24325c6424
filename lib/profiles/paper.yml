about: The papers' own settings, with ALBERT-xxlarge and HMD-Net at full size.
runtime: {device: cuda, token_budget: 4096}

readers: # Ju et al., Table 5
  - &bert
    dataset: race
    encoder: bert-base-uncased
    every_blank: true
    mixed_precision: true
    lr: 2.0e-5
    batch: 32
    epochs: 8
    warmup: 1000
    alpha: 0.5
    alphas: [0.1, 0.5, 1]
    seeds: [0, 1, 2]
  - {<<: *bert, dataset: multirc, epochs: 14, alpha: 0.1}
  - {<<: *bert, dataset: dream, batch: 24, epochs: 16, warmup: 400}
  - &albert {<<: *bert, encoder: albert-xxlarge-v2, lr: 1.0e-5, batch: 8, epochs: 4, alpha: 0.1}
  - {<<: *albert, dataset: multirc, batch: 24, warmup: 400, alpha: 1}
  - {<<: *albert, dataset: dream, warmup: 300, alpha: 0.5}
  - {<<: *albert, dataset: dream, head: duma, epochs: 2, warmup: 150}

distractors: # the defaults of lib/profiles/distractors.py are HMD-Net's own
  seeds: [1995, 1996, 1997] # the authors used the first; the others measure the noise
  overrides:
    HSA: &gao {width: 600, batch: 32, steps: 45000, halving: [30001, 3000], row_cap: 500, beam: 50}
    Seq2Seq: *gao
    HRED: *gao
    HCA: *gao
    EHMD+DHSA: {beam: 50}
    EHMD+DHSA+BERT: {beam: 50}

exam: {exam_attributed: 1000} # our own addition
