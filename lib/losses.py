"""The losses: retraining (Ju et al. 2021, 3.2.3), then those of HMD-Net and HCA."""

from typing import Literal

from torch import Tensor
from torch.nn.functional import cosine_similarity

LAMBDA_DS = 1e-4
LAMBDA_HCA = 1e-4


def retraining_loss(logits: Tensor, label: int, erased: dict[int, Tensor], alpha: float) -> Tensor:
    """Cross-entropy + α · penalty for one sample.

    `logits` is [options]. `erased[j]` is option j's logit without its illogical paragraph; an
    option that has none is absent, and adds nothing. Gradients flow through both passes.
    """
    loss = -logits.log_softmax(dim=0)[label]  # loss_mc = −log P(c_r | Q, D)
    for j, without in erased.items():
        loss = loss + alpha * (logits[j] - without) ** 2  # α · (a_j^(i_j))²
    return loss


def row_loss(nll: Tensor, ds: Tensor | None, variant: Literal["slides", "released"]) -> Tensor:
    """Each row's loss [B], from each decoder's NLL [K, B] and cosine ds [K, B] with the gold.

    The slides reward a decoder's distance from the gold distractor; the released code punishes it.
    """
    if ds is None:
        return nll.mean(0)
    sigma = {"slides": -1, "released": +1}[variant]
    return (nll + sigma * LAMBDA_DS * (1 - ds)).mean(0)  # (1/K) Σ_k NLL_k + σ λ_ds (1 − ds_k)


def article_similarity_loss(o: Tensor, Y_N: Tensor) -> Tensor:
    """HCA's term [B], from the decoder's last output and the article's last state, both [B, H]."""
    return -LAMBDA_HCA * cosine_similarity(o - Y_N, Y_N)  # −λ cos(o_T − Y_N, Y_N)
