"""Beam search, for a batch of clips at once."""

import torch

from echolake.networks.avhubert.decoder import Context, Decoder
from echolake.networks.avhubert.vocabulary import BOS, EOS, PAD


def beam_search(decoder: Decoder, context: Context, beam: int) -> list[list[int]]:
    """For each clip, the tokens with the highest mean log-probability: at most one a frame, and then the end.

    A clip is done when `beam` hypotheses have ended, and none that goes on has a higher mean than the best of them.
    """
    device = context.padding.device
    clips, limits = torch.arange(len(context.padding), device=device), (~context.padding).sum(1)
    tokens = torch.full((len(clips), 1, 1), EOS, device=device)  # (clip, hypothesis, position)
    sums = torch.zeros(len(clips), 1, device=device)
    best, ended = torch.full_like(sums[:, 0], -torch.inf), torch.zeros_like(clips)
    results: list[list[int]] = [[] for _ in clips]
    while len(clips):
        _, width, length = tokens.shape
        logs = decoder(tokens[..., -1].reshape(-1, 1), context).log_softmax(2).view(len(clips), width, -1)
        totals = sums[..., None] + logs
        endings = totals[..., EOS].clone()
        totals[..., [BOS, PAD]] = -torch.inf
        # An ending counts if it is among the `beam` best continuations, or if there is room for no other.
        last = length > limits
        lowest = totals.flatten(1).topk(min(beam, totals[0].numel())).values[:, -1:]
        endings.masked_fill_((endings < lowest) & ~last[:, None], -torch.inf)
        ended += endings.isfinite().sum(1)
        means, winners = (endings / length).max(1)
        for row in (means > best).nonzero()[:, 0].tolist():
            results[clips[row]] = tokens[row, winners[row], 1:].tolist()
        best = best.maximum(means)

        totals[..., EOS] = -torch.inf
        sums, chosen = totals.flatten(1).topk(min(beam, totals[0].numel()))
        parents, symbols = chosen // totals.shape[2], chosen % totals.shape[2]
        rows = (~last & ((ended < beam) | (sums[:, 0] / length > best))).nonzero()[:, 0]
        sources = (rows[:, None] * width + parents[rows]).flatten()
        tokens = torch.cat([tokens[rows[:, None], parents[rows]], symbols[rows, :, None]], 2)
        context.past = [(keys[sources], values[sources]) for keys, values in context.past]
        if len(rows) < len(clips):
            context.clips = [(keys[rows], values[rows]) for keys, values in context.clips]
            context.padding = context.padding[rows]
            clips, limits, sums, best, ended = (own[rows] for own in (clips, limits, sums, best, ended))
    return results
