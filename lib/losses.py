"""The losses: retraining (Ju et al. 2021, 3.2.3), then those of HMD-Net and HCA."""

from typing import Literal

from torch import Tensor, as_tensor
from torch.nn.functional import cosine_similarity, cross_entropy

LAMBDA_DS = 1e-4
LAMBDA_HCA = 1e-4


def retraining_loss(
    logits: Tensor, label: int | Tensor, erased: dict[int, Tensor], alpha: float
) -> Tensor:
    """Cross-entropy + α · penalty, for one sample or for each of a batch.

    `logits` is [options]. `erased[j]` is option j's logit without its illogical paragraph; an
    option that has none adds nothing. Gradients flow through both passes.
    """
    loss = cross_entropy(logits, as_tensor(label), reduction="none")  # loss_mc = −log P(c_r | Q, D)
    for j, without in erased.items():
        loss = loss + alpha * (logits[..., j] - without) ** 2  # α · (a_j^(i_j))²
    return loss


def paper_penalty(logits: Tensor, erased: Tensor, label: int | Tensor) -> Tensor:
    """The penalty of `retraining_loss` alone, in the form that any other penalty takes.

    `logits` and `erased` are [options], and `erased[j]` is `logits[j]` where nothing is erased.
    """
    return ((logits - erased) ** 2).sum(dim=-1)  # Σ_j (a_j^(i_j))²


def margin_penalty(logits: Tensor, erased: Tensor, label: int | Tensor) -> Tensor:
    """The square of the rise, if any, in the right option's log-probability. Not in the paper.

    Here `erased` is every option's logit without one and the same paragraph.
    """
    whole, without = (
        cross_entropy(x, as_tensor(label), reduction="none") for x in (logits, erased)
    )
    return (whole - without).relu() ** 2  # max(0, log P(c_r | Q, D^(−i)) − log P(c_r | Q, D))²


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
