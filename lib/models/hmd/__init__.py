"""HMD-Net (Maurya and Desarkar 2020) and the systems it is compared with: one model, with switches.

`network` is the model, equation by equation. `switches` names the systems, `batch` lays out the
tensors, `fast` holds the speed tricks, and `generator` adds the vocabulary.

Shapes name their axes: A articles, N sentences and W words of an article, Q questions, B rows
(a question with one distractor), K decoders, V words of the vocabulary and H the model's width.
"""
