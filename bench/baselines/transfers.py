"""Copies between a tensor in ordinary, pageable memory and the card."""
import torch

from blas import uniform


def by_wall_clock(call):
    """A graph cannot hold such a copy."""
    call.by_wall_clock = True
    return call


def torch_upload(count):
    card = uniform(count)
    host = card.cpu()
    return by_wall_clock(lambda: card.copy_(host))


def torch_download(count):
    card = uniform(count)
    host = card.cpu()
    return by_wall_clock(lambda: host.copy_(card))
