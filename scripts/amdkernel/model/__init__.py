"""Whole models: profile one, write tasks from it, and compare it with and without new kernels.

`arguments` and `record` need no PyTorch, so the scripts work through --via on a machine that has none.
"""
