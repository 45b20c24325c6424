"""The retraining loss of Ju et al. 2021, 3.2.3."""

from torch import Tensor


def retraining_loss(logits: Tensor, label: int, erased: dict[int, Tensor], alpha: float) -> Tensor:
    """Cross-entropy + α · penalty for one sample.

    `logits` is [options]. `erased[j]` is option j's logit without its illogical paragraph; an
    option that has none is absent, and adds nothing. Gradients flow through both passes.
    """
    loss = -logits.log_softmax(dim=0)[label]  # loss_mc = −log P(c_r | Q, D)
    for j, without in erased.items():
        loss = loss + alpha * (logits[j] - without) ** 2  # α · (a_j^(i_j))²
    return loss
