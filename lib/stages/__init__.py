"""The expensive steps. Each is a frozen config with a `compute` that leaves a record.

Importing a stage doesn't import torch: `compute` does.
"""
