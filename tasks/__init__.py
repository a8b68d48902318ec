"""Prefect tasks, one module a stage. Each reads its inputs, calls the science and writes its partitions.

A task gets nothing but its job and the arguments that its fingerprint covers.
"""
