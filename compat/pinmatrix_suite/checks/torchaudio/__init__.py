"""Checks that apply to every group with torchaudio."""
