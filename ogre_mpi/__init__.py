"""Cluster metagenomic short reads by their overlaps, under MPI."""

__version__ = "0.1.0"
