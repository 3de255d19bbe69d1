"""Driving SPAdes and MEGAHIT."""
