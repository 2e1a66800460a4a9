"""Stages that turn one problem into another, before any solver sees it."""
