about: The bundled sample and tiny random models. It tests the code and is never a result.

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
