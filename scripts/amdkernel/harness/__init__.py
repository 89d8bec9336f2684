"""Decide whether a kernel is right, and how fast it is.

Two kinds of process take part. The judge (`verify`, `benchmark`) holds the reference and the tolerance, and
never loads a kernel. Each kernel lives in a process of its own (`process`, `runner`), where one of the
`backends` runs it. That process hands back tensors and times, but no verdict on them. `options` and
`results` import no PyTorch.
"""
