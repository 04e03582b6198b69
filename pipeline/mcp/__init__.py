"""Tests and records agents that run their own loop, over the Model Context Protocol."""
